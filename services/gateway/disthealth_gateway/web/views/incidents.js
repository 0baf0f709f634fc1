// Open and past incidents, newest first.

import { h } from "../dom.js";
import { choice, filterForm, filtering } from "../parts/filters.js";
import { incidentState, incidentStory, incidentTime } from "../parts/incidents.js";
import { liveTable } from "../parts/table.js";

const INCIDENTS = {
  path: "api/incidents",
  noun: "incident",
  headings: ["State", "What happened", "When"],
  row: (one) => h("tr", { "data-key": one.id }, h("td", incidentState(one)), h("td.subject", incidentStory(one)), h("td.last", incidentTime(one))),
};

export function incidents(view) {
  const { values, set } = filtering(view, ["open"], () => table.redraw());
  const table = liveTable(view.signal, INCIDENTS, values, { empty: "No incidents." });
  const lead = "Trouble that has one cause: a host that is down, a catalogue that cannot be read, or the monitor's own outage.";
  const form = filterForm(choice("Show", [["", "All"], ["true", "Open"], ["false", "Past"]], values.open, (open) => set({ open })));
  return [h("header", h("h1", "Incidents"), h("p.lead", lead)), form, table.element];
}
