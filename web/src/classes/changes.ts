import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";
import { LABELS, labelsChanged, queryClient, type Schemas } from "../api/client";

export type ClassList = Schemas["ClassList"];
export const CLASSES_KEY = [LABELS, "classes"];

/** A change to the classes, which every page then follows. */
export function useClassChange<Given = void>(
  change: (given: Given) => Promise<ClassList>,
  onDone?: () => void,
) {
  return useMutation({
    mutationFn: change,
    onSuccess(list) {
      queryClient.setQueryData(CLASSES_KEY, list);
      if (list.notes.length) {
        notifications.show({ title: list.done, message: list.notes.join(" "), autoClose: 12_000 });
      }
      onDone?.();
    },
    // A change of several steps may have failed halfway.
    onSettled: () => void labelsChanged(),
  });
}

/** The names in a text, which commas or line breaks part. */
export const namesIn = (text: string) =>
  text
    .split(/[,，\n]/)
    .map((name) => name.trim())
    .filter(Boolean);
