import type { RouteObject } from "react-router";
import { Health } from "./Health";
import { Snapshots } from "./Snapshots";

export const healthRoutes: RouteObject[] = [
  { path: "health", element: <Health /> },
  { path: "snapshots", element: <Snapshots /> },
];
