import { Navigate, type RouteObject } from "react-router";
import { galleryRoutes } from "./gallery/routes";
import { healthRoutes } from "./health/routes";
import { projectRoutes } from "./home/routes";
import { reviewRoutes } from "./review/routes";
import { Crashed, NotFound } from "./shell/Failures";
import { Shell } from "./shell/Shell";

export const routes: RouteObject[] = [
  {
    element: <Shell />,
    errorElement: <Crashed />,
    children: [
      {
        errorElement: <Crashed />,
        children: [
          { index: true, element: <Navigate to="/home" replace /> },
          ...projectRoutes,
          ...galleryRoutes,
          ...reviewRoutes,
          ...healthRoutes,
          { path: "*", element: <NotFound /> },
        ],
      },
    ],
  },
];
