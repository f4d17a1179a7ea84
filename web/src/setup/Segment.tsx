import { Button, Group, Paper, Text } from "@mantine/core";
import { Link } from "react-router";
import { api, unwrap } from "../api/client";
import { browseUrl } from "../gallery/address";
import { useJob } from "../jobs/activity";
import { JobCard } from "../jobs/JobCard";

/** The card that has SAM give a mask to every box that has none. */
export function Segment() {
  const segmenting = useJob("segment", () => unwrap(api.POST("/api/masks/all")));
  const see = (
    <Button component={Link} to={browseUrl({ view: "crops", where: "mask_by = machine" })}>
      See the masks
    </Button>
  );
  return (
    <>
      <Paper withBorder p="md">
        <Group wrap="nowrap" justify="space-between">
          <div>
            <Text size="sm" fw={600}>
              Masks for the boxes that you have
            </Text>
            <Text size="xs" c="dimmed">
              SAM outlines each object that has no mask, and looks for no new ones. People's masks
              stay as they are, and teach it how their class is drawn.
            </Text>
          </div>
          <Button
            flex="none"
            variant="default"
            disabled={segmenting.busy}
            onClick={() => segmenting.start()}
          >
            Make masks
          </Button>
        </Group>
      </Paper>
      <JobCard {...segmenting} next={see} />
    </>
  );
}
