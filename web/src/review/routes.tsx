import type { RouteObject } from "react-router";
import { ItemPage } from "./ItemPage";
import { QueuePage } from "./QueuePage";

export const reviewRoutes: RouteObject[] = [
  { path: "review", element: <QueuePage /> },
  { path: "item/:id", element: <ItemPage /> },
];
