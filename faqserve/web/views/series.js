// A bank's nightly runs, each against the one before it and against the first.

import { html, useState } from "../vendor/htm-preact.js";
import { Dialog } from "../actions.js";
import { path, post, withQuery } from "../api.js";
import { counted, possible } from "../format.js";
import { Field } from "../forms.js";
import { useFields, useLoader, useMay, useResource } from "../hooks.js";
import { plain, ResultTable } from "../result.js";
import { Axis, axisFor, Range } from "../tables.js";
import { Empty, Heading, Loaded, Problem } from "../ui.js";
import { LAST_PASS } from "./series-fields.js";

const MOST_NIGHTS = 1000;
const REFRESH_MS = 5000;

function Nights({ items, table, last_pass: lastPass }) {
  const nights = new Map(items.map((night, place) => [night.id, { ...night, name: plain(table.rows[place].cells[0]) }]));
  const drift = ({ comparisons }) => (comparisons.at(-1)?.estimate == null ? null : comparisons.at(-1));
  const drifts = items.map(drift).filter(Boolean);
  const axis = drifts.length > 0 && axisFor(drifts, possible(items[0].scale, true), 0);
  const plot = axis && [
    html`<${Axis} axis=${axis} scale=${items[0].scale} />`,
    (id) => drift(nights.get(id)) && html`<${Range} of=${drift(nights.get(id))} axis=${axis} mark=${0} />`,
    "plot",
  ];
  const link = (id) => html`<a href=${nights.get(id).study ? path`#/studies/${nights.get(id).study}` : path`#/sessions/${id}`}>${nights.get(id).name}</a>`;
  const changes = ["Questions", (id) => drift(nights.get(id)) && html`<a href=${path`#/changes/${id}`}>What changed</a>`, "short", ""];
  const notes = [axis && "The plot is of the difference from the first run, and its upright line marks none."];
  return html`<${ResultTable} table=${table} link=${link} plot=${plot} more=${[changes]} marked=${(id) => id === lastPass} notes=${notes} />`;
}

function Prune({ onDone }) {
  const [{ keep }, bind] = useFields({ keep: "30" });
  const [openings, setOpenings] = useState(0);
  const address = (query) => withQuery("series/prune", { keep, ...query });
  const { data, error } = useLoader(openings && keep ? `${openings} ${keep}` : null, () => post(address({ dry_run: true })));
  const prune = () => post(address()).then(onDone);
  return html`<${Dialog} label="Prune" title="Delete old runs of every series?" confirm="Delete the old runs" danger ready=${data?.runs > 0} onOpen=${() => setOpenings(openings + 1)} onConfirm=${prune}>
    <${Field} label="Runs to keep on each bank" required type="number" step="1" min="1" hint="The last pass and the first run stay too." ...${bind("keep")} />
    <${Problem} error=${error} />
    <p role="status">${data && (data.runs ? `This deletes ${counted(data.runs, "run")}, over all banks, and cannot be undone.` : "No run is old enough to go.")}</p>
  <//>`;
}

export function Series({ name }) {
  const series = useResource(withQuery(path`banks/${name}/series`, { limit: MOST_NIGHTS }), () => REFRESH_MS);
  const none = html`<${Empty} title="No nightly run yet">Give any runner <code>--not-worse-than last-pass --margin 0.05</code>.<//>`;
  const about = html`<a href=${path`#/banks/${name}`}>${name}</a>`;
  const form = withQuery("#/new-session", { bank: name, reference: LAST_PASS });
  return html`<${Heading} title="Nightly series" about=${about} lead="Each run is compared with the last one that passed, on the same questions.">
      ${useMay("evaluate") && html`<a class="button primary" href=${form}>New run</a>`}
      ${useMay("admin") && series.data?.items.length > 0 && html`<${Prune} onDone=${series.reload} />`}
    <//>
    <${Loaded} from=${series} view=${(found) => (found.items.length ? html`<${Nights} ...${found} />` : none)} />`;
}
