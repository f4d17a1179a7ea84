import { Button } from "@mantine/core";
import { Compass } from "lucide-react";
import { Link, useRouteError } from "react-router";
import { Empty, Failed } from "../ui/states";

/** What an address that is no page shows. */
export function NotFound() {
  const home = (
    <Button component={Link} to="/home">
      Go to Home
    </Button>
  );
  return <Empty title="There is no such page" icon={Compass} actions={home} />;
}

/** What a page that threw an error shows. */
export function Crashed() {
  return <Failed error={useRouteError()} retry={() => location.reload()} />;
}
