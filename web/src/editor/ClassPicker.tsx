import { Button, Group, Modal, Text, TextInput, UnstyledButton } from "@mantine/core";
import { useVirtualizer } from "@tanstack/react-virtual";
import { Check, Search } from "lucide-react";
import {
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useId,
  useMemo,
  useRef,
  useState,
} from "react";
import { useShortcuts } from "../keys/shortcuts";
import { ClassDot } from "../ui/classes";
import { count, percent } from "../ui/format";
import css from "./ClassPicker.module.css";
import { classDigits, classSearch, shortNames } from "./classNames";

type Shares = readonly (readonly [name: string, share: number])[];

interface Props {
  classes: readonly string[];
  /** The class that is chosen now. */
  value?: string | null;
  onChoose: (name: string) => void;
  /** The machine's guess. */
  suggested?: string | null;
  /** How likely some of the classes are. */
  shares?: Shares;
  /** What choosing a class does, said above the classes. */
  title?: ReactNode;
  disabled?: boolean;
}

/**
 * Chooses a class by its digit, by a click, or by a search that `/` opens.
 *
 * It shows the ten classes that have digits, and always the chosen, suggested and likely ones.
 */
export function ClassPicker({
  classes,
  value,
  onChoose,
  suggested,
  shares = [],
  title,
  disabled,
}: Props) {
  const [searching, setSearching] = useState(false);
  const digits = useMemo(() => classDigits(classes), [classes]);
  const short = useMemo(() => shortNames(classes, 32), [classes]);
  const byDigit = new Map([...digits].map(([name, digit]) => [digit, name]));
  const keys = [...byDigit.keys()];
  const shareOf = new Map(shares);
  const likely = [...shares]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3)
    .map(([name]) => name);
  const others = [...new Set([suggested, value, ...likely])].filter(
    (name): name is string => name != null && !digits.has(name) && short.has(name),
  );
  const list = useRef<HTMLDivElement>(null);
  const marked = suggested ?? value;
  // biome-ignore lint/correctness/useExhaustiveDependencies: it follows the marked class.
  useEffect(() => {
    list.current?.querySelector("[data-marked]")?.scrollIntoView({ block: "nearest" });
  }, [marked]);

  useShortcuts("Classes", [
    {
      keys,
      label: "Choose a class",
      shown: keys.length > 1 ? `${keys[0]}–${keys.at(-1)}` : keys[0],
      disabled,
      run: (key) => onChoose(byDigit.get(key) as string),
    },
    { keys: "/", label: "Find a class", disabled, run: () => setSearching(true) },
  ]);

  return (
    <div>
      <Group justify="space-between" wrap="nowrap" gap="xs" mb={4}>
        <Text size="xs" c="dimmed" fw={500} truncate>
          {title ?? "Class"}
        </Text>
        <Button
          variant="subtle"
          color="gray"
          size="compact-xs"
          flex="none"
          disabled={disabled}
          leftSection={<Search size={13} />}
          rightSection={
            <Text component="kbd" inherit c="dimmed">
              /
            </Text>
          }
          onClick={() => setSearching(true)}
        >
          {classes.length > digits.size ? `All ${count(classes.length)}` : "Find"}
        </Button>
      </Group>
      <div className={css.chips} ref={list} data-testid="classes">
        {[...digits.keys(), ...others].map((name) => (
          <UnstyledButton
            key={name}
            className={css.chip}
            title={name}
            aria-label={name}
            aria-pressed={name === value}
            data-suggested={name === suggested || undefined}
            data-marked={name === marked || undefined}
            disabled={disabled}
            onClick={() => onChoose(name)}
          >
            <ClassDot name={name} />
            <span>{short.get(name)}</span>
            {shareOf.has(name) && <small>{percent(shareOf.get(name))}</small>}
            {digits.has(name) && <kbd>{digits.get(name)}</kbd>}
          </UnstyledButton>
        ))}
      </div>
      {searching && (
        <ClassDialog
          title={title ?? "Choose a class"}
          classes={classes}
          first={[...new Set([suggested ?? [], likely].flat())]}
          shares={shares}
          onChoose={onChoose}
          onClose={() => setSearching(false)}
        />
      )}
    </div>
  );
}

interface SearchProps {
  classes: readonly string[];
  /** The classes to list first while nothing is typed. */
  first?: readonly string[];
  shares?: Shares;
  /** With this, each class has a tick, and choosing one is meant to toggle it. */
  ticked?: ReadonlySet<string>;
  onChoose: (name: string) => void;
}

type DialogProps = SearchProps & { title: ReactNode; onClose: () => void; children?: ReactNode };

/** A dialog with a search of the classes. Choosing one closes it, unless they are being ticked. */
export function ClassDialog({ title, onClose, onChoose, children, ...search }: DialogProps) {
  const choose = (name: string) => {
    if (!search.ticked) onClose();
    onChoose(name);
  };
  return (
    <Modal
      opened
      onClose={onClose}
      title={title}
      centered={false}
      yOffset="14vh"
      transitionProps={{ duration: 0 }}
      overlayProps={{ backgroundOpacity: 0.25 }}
    >
      <ClassSearch {...search} onChoose={choose} />
      {children}
    </Modal>
  );
}

/** A field that narrows a list of classes of any length, with the arrow keys and Enter. */
export function ClassSearch({ classes, first = [], shares, ticked, onChoose }: SearchProps) {
  const [typed, setTyped] = useState("");
  const [at, setAt] = useState(0);
  const search = useMemo(() => classSearch(classes), [classes]);
  const found = typed
    ? search(typed)
    : [...new Set([...first.filter((name) => classes.includes(name)), ...classes])];
  const shareOf = new Map(shares);
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const rows = useVirtualizer({
    count: found.length,
    getScrollElement: () => scroller.current,
    getItemKey: (row) => found[row] ?? row,
    estimateSize: () => 30,
    overscan: 8,
  });
  const go = (row: number) => {
    setAt(row);
    rows.scrollToIndex(row);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.nativeEvent.isComposing || event.keyCode === 229 || !found.length) return;
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 }[event.key];
    if (by) go((((at + by) % found.length) + found.length) % found.length);
    else if (event.key !== "Enter") return;
    else if (!event.repeat) onChoose(found[at] as string);
    event.preventDefault();
  };

  return (
    <>
      <TextInput
        autoFocus
        data-autofocus
        role="combobox"
        aria-label="Find a class"
        aria-expanded
        aria-controls={id}
        aria-activedescendant={found.length ? `${id}-${at}` : undefined}
        placeholder="Type part of a name"
        autoComplete="off"
        spellCheck={false}
        leftSection={<Search size={15} />}
        value={typed}
        onChange={(event) => {
          setTyped(event.target.value);
          go(0);
        }}
        onKeyDown={onKeyDown}
      />
      <div className={css.results} ref={scroller}>
        <div id={id} role="listbox" aria-label="Classes" style={{ height: rows.getTotalSize() }}>
          {rows.getVirtualItems().map(({ index, start }) => {
            const name = found[index] as string;
            return (
              <UnstyledButton
                key={name}
                id={`${id}-${index}`}
                ref={rows.measureElement}
                data-index={index}
                role="option"
                tabIndex={-1}
                aria-selected={index === at}
                aria-checked={ticked?.has(name)}
                className={css.option}
                style={{ top: start }}
                onMouseDown={(event) => event.preventDefault()}
                onClick={() => onChoose(name)}
              >
                <ClassDot name={name} />
                <span>{name}</span>
                {shareOf.has(name) && <small>{percent(shareOf.get(name))}</small>}
                {ticked?.has(name) && <Check size={15} />}
              </UnstyledButton>
            );
          })}
        </div>
        {!found.length && (
          <Text size="sm" c="dimmed" ta="center" py="md">
            No class has that in its name.
          </Text>
        )}
      </div>
    </>
  );
}
