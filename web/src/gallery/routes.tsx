import type { RouteObject } from "react-router";
import { Page } from "../ui/Page";

export const galleryRoutes: RouteObject[] = [{ path: "browse", element: <Page title="Browse" /> }];
