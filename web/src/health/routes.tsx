import type { RouteObject } from "react-router";
import { Page } from "../ui/Page";

export const healthRoutes: RouteObject[] = [
  { path: "health", element: <Page title="Health" /> },
  { path: "snapshots", element: <Page title="Snapshots" /> },
];
