import type { RouteObject } from "react-router";
import { Page } from "../ui/Page";

export const reviewRoutes: RouteObject[] = [
  { path: "review", element: <Page title="Review" /> },
  { path: "item/:id", element: <Page title="Item" /> },
];
