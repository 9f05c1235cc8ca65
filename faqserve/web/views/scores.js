// Models by tasks: one table over all banks.

import { html } from "../vendor/htm-preact.js";
import { Export, tableFiles } from "../actions.js";
import { path, withQuery } from "../api.js";
import { interval, isExact, score, searchFor } from "../format.js";
import { Field } from "../forms.js";
import { useQueryFields, useResource } from "../hooks.js";
import { Lead } from "../result.js";
import { More, Table } from "../tables.js";
import { Aside, Card, Empty, Heading, Loaded, Small } from "../ui.js";
import { BoardTabs } from "./leaderboard.js";

const PAGE = 100;

const scoreOn = (model, task) => (Object.hasOwn(model.scores, task) ? model.scores[task] : undefined);

/** As the export sorts them. Models without a score on the task come last. */
function sortedBy(models, task, rising) {
  const place = (model) => (scoreOn(model, task) ? scoreOn(model, task).estimate * (rising ? 1 : -1) : Infinity);
  return task ? models.toSorted((a, b) => (place(a) > place(b)) - (place(a) < place(b))) : models;
}

function Cell({ entry, task, couldBeBest }) {
  if (!entry) return html`<span class="muted absent" role="img" aria-label="no score">–</span>`;
  const text = score(entry.estimate, task.scale);
  const figure = couldBeBest(entry) ? html`<strong>${text}</strong><span class="unseen"> (could be the best)</span>` : text;
  return html`${entry.session ? html`<a href=${path`#/sessions/${entry.session}`}>${figure}</a>` : figure}
    <${Small}>${isExact(entry) ? "exact" : interval(entry, task.scale)}<//>
    <${Small}>${entry.remarks}<//>`;
}

/** The best come first. */
const firstOrder = (task) => (task?.lower_is_better ? "true" : "");

function Board({ board, filter, sort, set }) {
  const { items, tasks } = board;
  const matches = searchFor(filter.search);
  const rows = sortedBy(items.filter((model) => matches(model.name)), sort, filter.rising);
  const shown = Number(filter.shown) || PAGE;
  function column(task) {
    const ends = ({ low, high }) => (task.lower_is_better ? [-high, -low] : [low, high]);
    const floor = items.reduce((most, model) => (scoreOn(model, task.name) ? Math.max(most, ends(scoreOn(model, task.name))[0]) : most), -Infinity);
    const turn = () => (set("rising", sort !== task.name ? firstOrder(task) : filter.rising ? "" : "true"), set("sort", task.name));
    const heading = html`<button class="plain" onClick=${turn}>${task.name}<span aria-hidden="true">${sort !== task.name ? "" : filter.rising ? " ↑" : " ↓"}</span></button>
      <${Small}>${[String(task.scale) !== "0,1" && task.scale.join(" to "), task.lower_is_better && "lower is better"].filter(Boolean).join(", ")}<//>`;
    return [heading, (model) => html`<${Cell} entry=${scoreOn(model, task.name)} task=${task} couldBeBest=${(entry) => ends(entry)[1] >= floor} />`, "number", task.name];
  }
  const sorted = ([, , , name]) => (sort && name === sort ? (filter.rising ? "ascending" : "descending") : undefined);
  const notes = tasks.flatMap((task) => task.notes.map((note) => html`<p class="muted small"><a href=${withQuery(path`#/leaderboard/${task.bank}`, { metric: task.metric })}>${task.name}</a>: ${note}</p>`));
  return html`<${Card}>
    <${Lead} text=${(tasks.find(({ name }) => name === sort) ?? board).sentence} />
    <${Aside}>${board.guide}<//>
    ${rows.length ? html`<${Table} name="Models by tasks" columns=${[["Model", (model) => model.name, "text pinned"], ...tasks.map(column)]} rows=${rows.slice(0, shown)} sorted=${sorted} />` : html`<p class="muted">No model matches.</p>`}
    <${More} shown=${shown} total=${rows.length} onMore=${(more) => set("shown", more)} />
    ${notes.length > 0 && html`<details><summary>What is left out</summary>${notes}</details>`}
  <//>`;
}

export function Scores({ query }) {
  const [filter, bind, set] = useQueryFields(query);
  const board = useResource("scores", () => 5000);
  const names = board.data?.tasks.map(({ name }) => name) ?? [];
  const sort = names.includes(filter.sort) ? filter.sort : undefined;
  const view = (data) =>
    data.items.length
      ? html`<div class="fields filters" role="search">
            <${Field} label="Models" type="search" placeholder="Part of a name" ...${bind("search")} />
            <${Field} label="Sort by" options=${[["", "Most tasks"], ...names]} value=${sort ?? ""} onInput=${(event) => (set("rising", firstOrder(data.tasks.find(({ name }) => name === event.target.value))), set("sort", event.target.value))} />
          </div>
          <${Board} board=${data} filter=${filter} sort=${sort} set=${set} />`
      : html`<${Empty} title="No model has a score yet"><p><a href="#/sessions">Evaluate one</a>, and it appears here.</p><//>`;
  return html`<${Heading} title="Models by tasks">
      ${names.length > 0 && html`<${Export} files=${tableFiles("scores/export", { search: filter.search, sort, rising: filter.rising })} />`}
    <//>
    <${BoardTabs} current="Models by tasks" />
    <${Loaded} from=${board} view=${view} />`;
}
