import { Navigate, type RouteObject } from "react-router";
import { Audit } from "./audit/Audit";
import { Classes } from "./classes/Classes";
import { Export } from "./export/Export";
import { galleryRoutes } from "./gallery/routes";
import { healthRoutes } from "./health/routes";
import { Home } from "./home/Home";
import { NeedsData } from "./home/NeedsData";
import { reviewRoutes } from "./review/routes";
import { AddData } from "./setup/AddData";
import { Label } from "./setup/Label";
import { Crashed, NotFound } from "./shell/Failures";
import { Shell } from "./shell/Shell";

const pages: RouteObject[] = [
  { index: true, element: <Navigate to="/home" replace /> },
  { path: "home", element: <Home /> },
  { path: "add", element: <AddData /> },
  { path: "classes", element: <Classes /> },
  {
    element: <NeedsData />,
    children: [
      { path: "label", element: <Label /> },
      { path: "audit", element: <Audit /> },
      { path: "export", element: <Export /> },
      ...galleryRoutes,
      ...reviewRoutes,
      ...healthRoutes,
    ],
  },
  { path: "*", element: <NotFound /> },
];

export const routes: RouteObject[] = [
  {
    element: <Shell />,
    errorElement: <Crashed />,
    // A page that fails leaves the navigation in place.
    children: [{ errorElement: <Crashed />, children: pages }],
  },
];
