import {
  ActionIcon,
  Badge,
  Box,
  Text,
  Tooltip,
  useComputedColorScheme,
  useMantineColorScheme,
} from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import {
  Activity,
  Download,
  FolderPlus,
  History,
  House,
  LayoutGrid,
  type LucideIcon,
  Moon,
  Scale,
  Sparkles,
  SquareCheckBig,
  Sun,
  Tags,
} from "lucide-react";
import { Suspense, useEffect } from "react";
import { Link, NavLink, Outlet } from "react-router";
import { appQuery, useApp } from "../api/app";
import { queryClient } from "../api/client";
import { followRestarts } from "../api/token";
import { JobsButton } from "../jobs/JobsButton";
import { Help } from "../keys/Help";
import { SaveState } from "../review/SaveState";
import { Loaded, Loading } from "../ui/states";
import logo from "./logo.svg";
import { ReviewerButton } from "./reviewer";
import styles from "./Shell.module.css";

/** The frame around every page: the header and the navigation. */
export function Shell() {
  return (
    <Box h="100dvh">
      <Loaded query={useQuery(appQuery)}>{() => <Frame />}</Loaded>
    </Box>
  );
}

function Frame() {
  const { id, name, blind } = useApp();
  useEffect(() => followRestarts(id, () => queryClient.invalidateQueries()), [id]);
  return (
    <div className={styles.shell}>
      <header className={styles.header}>
        <Link to="/home" className={styles.logo}>
          <img src={logo} alt="Labelwright" width={26} height={26} />
        </Link>
        <Text fw={600} truncate>
          {name}
        </Text>
        {blind && <Badge color="gray">Blind</Badge>}
        <Box flex={1} />
        <JobsButton />
        <SaveState />
        <ReviewerButton />
        <Help />
        <SchemeButton />
      </header>
      <nav className={styles.rail} aria-label="Pages">
        <Destination to="/home" label="Home" icon={House} />
        <Destination to="/browse" label="Browse" icon={LayoutGrid} />
        <Destination to="/review" label="Review" icon={SquareCheckBig} />
        <Destination to="/health" label="Health" icon={Activity} />
        <Destination to="/audit" label="Audit" icon={Scale} />
        <hr />
        <Destination to="/add" label="Data" icon={FolderPlus} />
        <Destination to="/classes" label="Classes" icon={Tags} />
        <Destination to="/label" label="Label" icon={Sparkles} />
        <hr />
        <Destination to="/snapshots" label="Snapshots" icon={History} />
        <Destination to="/export" label="Export" icon={Download} />
      </nav>
      <main className={styles.main}>
        <Suspense fallback={<Loading />}>
          <Outlet />
        </Suspense>
      </main>
    </div>
  );
}

function Destination({ to, label, icon: Icon }: { to: string; label: string; icon: LucideIcon }) {
  return (
    <NavLink to={to} className={styles.link}>
      <Icon size={19} />
      {label}
    </NavLink>
  );
}

function SchemeButton() {
  const { setColorScheme } = useMantineColorScheme();
  const other = useComputedColorScheme() === "dark" ? "light" : "dark";
  const label = `Switch to ${other} mode`;
  return (
    <Tooltip label={label}>
      <ActionIcon
        variant="subtle"
        color="gray"
        aria-label={label}
        onClick={() => setColorScheme(other)}
      >
        {other === "dark" ? <Moon size={18} /> : <Sun size={18} />}
      </ActionIcon>
    </Tooltip>
  );
}
