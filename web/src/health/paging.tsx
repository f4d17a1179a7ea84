import { Pagination } from "@mantine/core";
import { useSearchParams } from "react-router";

/** The page in the address, counted from 1. */
export const usePage = () =>
  Math.max(Number.parseInt(useSearchParams()[0].get("page") ?? "", 10) || 1, 1);

/** Buttons that change the page in the address. They are left out if there is only one. */
export function Pages({ total, size }: { total: number; size: number }) {
  const [address, setAddress] = useSearchParams();
  const page = usePage();
  const pages = Math.max(Math.ceil(total / size), 1);
  if (pages === 1 && page === 1) return null;
  return (
    <Pagination
      size="sm"
      mx="auto"
      total={pages}
      value={page}
      onChange={(next) => setAddress({ ...Object.fromEntries(address), page: String(next) })}
    />
  );
}
