import type { RouteObject } from "react-router";
import { Gallery } from "./Gallery";

export const galleryRoutes: RouteObject[] = [{ path: "browse", element: <Gallery /> }];
