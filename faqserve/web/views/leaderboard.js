import { html } from "../vendor/htm-preact.js";
import { Export, tableFiles } from "../actions.js";
import { path, withQuery } from "../api.js";
import { count, interval, isExact, overlap, score, searchFor } from "../format.js";
import { Field } from "../forms.js";
import { useQueryFields, useResource } from "../hooks.js";
import { goTo } from "../navigation.js";
import { Lead, sentence } from "../result.js";
import { Axis, axisFor, More, Range, Table } from "../tables.js";
import { Aside, Card, Empty, Heading, Loaded, Tabs } from "../ui.js";
import { NoBanks, useBanks, useHasGroups, usualBank } from "./banks.js";
import { Timeline } from "./timeline.js";

const PAGE = 100;

export const BoardTabs = ({ current }) =>
  html`<${Tabs} name="Leaderboards" current=${current} pages=${[["#/leaderboard", "One bank"], ["#/scores", "Models by tasks"]]} />`;

const source = (entry) => (entry.session ? html`<a href=${path`#/sessions/${entry.session}`}>${entry.origin}</a>` : entry.origin);

const key = (entry) => entry.session ?? entry.name;
const rank = (entry) => (entry.best_rank === entry.worst_rank ? count(entry.best_rank) : `${count(entry.best_rank)}–${count(entry.worst_rank)}`);

function Board({ board, filter, set }) {
  const { items, scale } = board;
  if (!items.length) return html`<${Empty} title="No model has a score on this bank yet">${board.notes.map((note) => html`<p>${note}</p>`)}<//>`;
  const matches = searchFor(filter.search);
  const entries = items.filter((entry) => matches(entry.name, ...entry.tags));
  if (!entries.length) return html`<${Empty} title="No model matches" />`;
  const overTime = filter.view === "time";
  const chosen = items.find((entry) => key(entry) === filter.chosen) ?? entries.find((entry) => entry.source === "session") ?? entries[0];
  const ordered = overTime ? entries.toSorted((a, b) => (b.date ?? "").localeCompare(a.date ?? "")) : entries;
  const shown = Number(filter.shown) || PAGE;
  const first = ordered.slice(0, shown);
  const rows = first.includes(chosen) ? first : [chosen, ...first];
  const isTied = (entry) => overlap(entry, chosen);
  const unseen = items.filter(isTied).length - rows.filter(isTied).length;
  const axis = axisFor(rows, scale);
  const model = (entry) =>
    html`<button class="plain" aria-pressed=${String(entry === chosen)} onClick=${() => set("chosen", key(entry))}>
      ${entry === chosen ? html`<strong>${entry.name}</strong>` : entry.name}
      ${entry !== chosen && isTied(entry) && html`${"\u00a0"}<span title="cannot be told apart" role="img" aria-label="cannot be told apart">≈</span>`}
    </button>`;
  const columns = [
    ["Rank", rank, "short muted"],
    ["Model", model, "text"],
    [html`<${Axis} axis=${axis} scale=${scale} />`, (entry) => html`<${Range} of=${entry} axis=${axis} shade=${chosen} />`, "plot"],
    ["Score", (entry) => score(entry.estimate, scale), "number"],
    ["Interval", (entry) => (isExact(entry) ? "exact" : interval(entry, scale)), "number"],
    overTime && ["Date", (entry) => entry.date?.slice(0, 10) ?? "none", "short"],
    ["From", source, "short muted"],
  ];
  return html`<${Card}>
    <${Lead} text=${chosen.sentence} />
    ${unseen > 0 && html`<p>The table hides ${count(unseen)} of those.</p>`}
    <${Aside}>${sentence(board.guide)}<//>
    ${overTime && html`<${Timeline} entries=${entries} chosen=${chosen} scale=${scale} names=${board.key} />`}
    <${Table} name="Leaderboard" columns=${columns} rows=${rows} marked=${isTied} />
    <${More} shown=${shown} total=${entries.length} onMore=${(more) => set("shown", more)} />
    ${board.notes.map((note) => html`<${Aside}>${note}<//>`)}
  <//>`;
}

export function Leaderboard({ name, query }) {
  const banks = useBanks();
  const [filter, bind, set] = useQueryFields(query);
  const bank = name ?? (banks.data && usualBank(banks.data)?.name);
  const hasGroups = useHasGroups(bank);
  const average = hasGroups ? filter.average : undefined;
  const asked = { average, metric: filter.metric, lower_is_better: filter.lower };
  const address = path`banks/${bank}/leaderboard`;
  const board = useResource(bank && (!filter.average || hasGroups !== undefined) ? withQuery(address, asked) : null, () => 5000);
  const view = (found) =>
    bank
      ? html`<div class="fields filters">
            <${Field} label="Bank" options=${found.map((one) => one.name)} value=${bank} onInput=${(event) => goTo(withQuery(path`#/leaderboard/${event.target.value}`, { search: filter.search, view: filter.view }))} />
            <${Field} label="Models" type="search" placeholder="Part of a name or a tag" ...${bind("search")} />
            <${Field} label="View" options=${[["", "By score"], ["time", "Over time"]]} ...${bind("view")} />
            ${hasGroups && html`<${Field} label="Average" options=${[["", "Over questions"], ["macro", "Each group counts alike (macro)"]]} ...${bind("average")} />`}
            ${board.data?.metrics.some((one) => one !== "not judged") && html`<${Field} label="Scores" options=${board.data.metrics} ...${bind("metric")} value=${board.data.metric} />`}
            ${board.data && html`<${Field} label="Best is" options=${[["false", "The highest"], ["true", "The lowest"]]} ...${bind("lower")} value=${String(board.data.lower_is_better)} />`}
          </div>
          <${Loaded} from=${board} view=${(data) => html`<${Board} board=${data} filter=${filter} set=${set} />`} />`
      : html`<${NoBanks} />`;
  return html`<${Heading} title="Leaderboard">${board.data?.items.length > 0 && html`<${Export} files=${tableFiles(`${address}/export`, { ...asked, search: filter.search })} />`}<//>
    <${BoardTabs} current="One bank" />
    <${Loaded} from=${banks} view=${view} />`;
}
