import type { RouteObject } from "react-router";
import { Page } from "../ui/Page";

export const projectRoutes: RouteObject[] = [
  { path: "home", element: <Page title="Home" /> },
  { path: "classes", element: <Page title="Classes" /> },
  { path: "export", element: <Page title="Export" /> },
  { path: "audit", element: <Page title="Audit" /> },
  { path: "add", element: <Page title="Data" /> },
  { path: "label", element: <Page title="Label" /> },
];
