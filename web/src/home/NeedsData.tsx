import { Button } from "@mantine/core";
import { FolderPlus } from "lucide-react";
import { Link, Outlet } from "react-router";
import { useApp } from "../api/app";
import { Empty } from "../ui/states";

/** The pages below it, once the project has something to show. */
export function NeedsData() {
  if (useApp().kind !== "empty") return <Outlet />;
  const add = (
    <Button component={Link} to="/add">
      Add data
    </Button>
  );
  return (
    <Empty title="There is no data yet" icon={FolderPlus} actions={add}>
      Add a folder of images or a table, and then come back here.
    </Empty>
  );
}
