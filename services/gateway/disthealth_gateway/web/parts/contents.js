// What is in a distribution's data, and how its size has changed.

import { pathTo } from "../api.js";
import { h } from "../dom.js";
import { counted, moment, number, unitOf } from "../words.js";
import { countChart } from "./charts.js";
import { card, facts, nothing, when } from "./pieces.js";

// An importer lists no more.
const MOST_COLUMNS = 500;
const CHARTED_UPDATES = 40;
const UNFOLDED_COLUMNS = 30;

/** @param {Status} status @param {DataUpdate[]} allUpdates Oldest first. */
export function contentsCard(status, allUpdates) {
  const noun = unitOf(status.kind);
  const updates = allUpdates.slice(-CHARTED_UPDATES);
  const { columns = [], datasets = [], updatedAt } = status;
  const count = status.recordCount ?? status.tripleCount;
  const counts = updates.flatMap((one) => [one.previousRecordCount, one.recordCount]).filter((one) => one !== null);
  const frequencies = new Set(datasets.flatMap(({ frequencyDays }) => frequencyDays ?? []));
  const isCounted = typeof count === "number";
  if (!(isCounted || columns.length || updatedAt)) return null;
  return card("Data", [
    !isCounted &&
      (status.label !== "usable" || status.usability.shallow) &&
      nothing("This is from the last version that was parsed whole and was valid."),
    facts({
      Size: [isCounted && counted(count, noun)],
      "Last update": [updatedAt ? when(updatedAt, moment(updatedAt)) : "None seen since it was first read"],
      Frequency: [...frequencies].map((days) => `${frequencyInWords(days)}, as declared`),
      Updates: [h("a", { href: pathTo("/feed.atom", { url: status.url, events: "update" }) }, "Atom feed")],
    }),
    counts.length > 0 && [
      h("h3", `Number of ${noun}s`),
      h("p", courseInWords(updates, counts, noun)),
      countChart(updates, noun),
    ],
    columns.length > 0 && columnLists(columns),
  ]);
}

/** @param {number} days */
function frequencyInWords(days) {
  return days <= 1 ? "At least daily" : `Every ${counted(Math.round(days), "day")}`;
}

/** @param {DataUpdate[]} updates @param {number[]} counts @param {string} noun */
function courseInWords(updates, counts, noun) {
  const [first, last, least, most] = [counts[0], counts[counts.length - 1], Math.min(...counts), Math.max(...counts)];
  const over = `Over ${counted(updates.length, "update")}`;
  if (least === most) return `${over} it has kept ${counted(last, noun)}.`;
  const isBeyond = least < Math.min(first, last) || most > Math.max(first, last);
  const range = isBeyond ? ` The least was ${number(least)}, and the most ${number(most)}.` : "";
  return `${over} it went from ${counted(first, noun)} to ${number(last)}.${range}`;
}

/** @param {Column[]} columns */
function columnLists(columns) {
  const tables = [...Map.groupBy(columns, ({ table }) => table ?? "")].map(([table, own]) => {
    const items = own.map(({ name, type }) => h("li", h("span", name || "(no name)"), " ", h("span.quiet", type)));
    return h(
      "details",
      { open: columns.length <= UNFOLDED_COLUMNS, "data-key": table },
      h("summary", table && `${table}: `, counted(own.length, "column")),
      h("ol.column-names", items),
    );
  });
  const isCut = columns.length >= MOST_COLUMNS;
  return [tables, isCut && nothing(`Only the first ${MOST_COLUMNS} columns are listed.`)];
}
