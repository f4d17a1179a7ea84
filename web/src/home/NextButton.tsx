import { Button } from "@mantine/core";
import { ArrowRight } from "lucide-react";
import { Link, useLocation } from "react-router";
import { useApp } from "../api/app";
import { nextStep, useStanding } from "./standing";

/** A link to the next step, unless that is on this page. */
export function NextButton() {
  const { data, isFetching } = useStanding();
  const [app, here] = [useApp(), useLocation().pathname];
  const step = data && nextStep(data, app);
  if (!step || step.to === here) return null;
  return (
    <Button
      component={Link}
      to={step.to}
      size="xs"
      loading={isFetching}
      rightSection={<ArrowRight size={14} />}
    >
      Next: {step.title}
    </Button>
  );
}
