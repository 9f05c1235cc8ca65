import { html, useMemo, useState } from "../vendor/htm-preact.js";
import { path, withQuery } from "../api.js";
import { confidence, count, interval, padded, score } from "../format.js";
import { useQueryFields, useResource } from "../hooks.js";
import { Axis, Card, Empty, Field, Heading, Loaded, Notes, Range, Table } from "../ui.js";
import { useBankNames } from "./banks.js";
import { Timeline } from "./timeline.js";

const PAGE = 100;

const overlap = (one, other) => one.low <= other.high && other.low <= one.high;

function source(entry) {
  const epochs = entry.epochs > 1 ? `, ${entry.epochs} epochs` : "";
  if (entry.source === "full") return entry.sampled ? `sampled${epochs || ", one run"}` : "full run";
  if (entry.source === "partial") return `${count(entry.labels)} scores, with holes`;
  const words = `${count(entry.labels)} labels${entry.running ? ", running" : ""}${entry.level === 0.95 ? "" : `, ${confidence(entry.level)} interval`}`;
  return entry.session ? html`<a href=${path`#/sessions/${entry.session}`}>${words}</a>` : words;
}

function Board({ board, filter, choose }) {
  const [shown, setShown] = useState(PAGE);
  const wanted = (filter.search ?? "").toLowerCase();
  const matches = (entry) => [entry.name, ...entry.tags].some((text) => text.toLowerCase().includes(wanted));
  const entries = useMemo(() => board.items.filter(matches), [board, wanted, filter.chosen]);
  if (!board.items.length) return html`<${Empty} title="No model has a score on this bank yet" />`;
  if (!entries.length) return html`<${Empty} title="No model matches" />`;
  const key = (entry) => entry.session ?? entry.name;
  const chosen = entries.find((entry) => key(entry) === filter.chosen) ?? entries.find((entry) => entry.source === "session") ?? entries[0];
  const isTied = (entry) => overlap(entry, chosen);
  const ties = entries.filter(isTied).length - 1;
  const { scale } = board;
  const [low, high] = padded(entries.slice(0, shown).concat(chosen).flatMap((entry) => [entry.low, entry.high]), 0.02);
  const axis = [Math.max(low, scale[0]), Math.min(high, scale[1])];
  const columns = [
    ["Rank", (entry) => (entry.best_rank === entry.worst_rank ? entry.best_rank : `${entry.best_rank}–${entry.worst_rank}`), "short muted wide-only"],
    [
      "Model",
      (entry) => html`<button class="plain" aria-pressed=${String(entry === chosen)} onClick=${() => choose(key(entry))}>
        ${entry === chosen ? html`<strong>${entry.name}</strong>` : entry.name}
        ${entry !== chosen && isTied(entry) && html`<span title="cannot be told apart" role="img" aria-label="cannot be told apart">≈</span>`}
      </button>`,
      "text",
    ],
    [html`<${Axis} axis=${axis} scale=${scale} />`, (entry) => html`<${Range} of=${entry} axis=${axis} shade=${chosen} />`, "plot"],
    ["Score", (entry) => score(entry.estimate, scale), "number"],
    ["Interval", (entry) => (entry.low === entry.high ? "exact" : interval(entry, scale)), "number wide-only"],
    ["From", source, "short muted wide-only"],
  ];
  return html`<${Notes} notes=${board.notes} />
    <${Card}>
      <p class="lead" role="status">
        <strong>${chosen.name}</strong>${" "}
        ${ties ? `cannot be told apart from ${count(ties)} other ${ties === 1 ? "model" : "models"}, marked ≈.` : "can be told apart from every other model here."}
      </p>
      <p class="muted small">
        Choose a model to compare the others with. Two models count as apart when their intervals do not overlap. A filled dot is a
        full run, which is exact for these questions; a ring is an estimate, such as a sampled model's expected score.
      </p>
      ${filter.view === "time" && html`<${Timeline} entries=${entries} chosen=${chosen} scale=${scale} />`}
      <${Table} name="Leaderboard" columns=${columns} rows=${entries.slice(0, shown)} marked=${isTied} />
      ${entries.length > shown && html`<div><button onClick=${() => setShown(shown + 5 * PAGE)}>Show more of the ${count(entries.length)}</button></div>`}
    <//>`;
}

export function Leaderboard({ name, query }) {
  const banks = useBankNames();
  const [filter, bind, set] = useQueryFields(query);
  const bank = name ?? banks.data?.[0];
  const board = useResource(bank && withQuery(path`banks/${bank}/leaderboard`, { average: filter.average }), () => 5000);
  const view = (names) =>
    bank
      ? html`<div class="fields">
            <${Field} label="Bank" options=${names} value=${bank} onInput=${(event) => (location.hash = path`#/leaderboard/${event.target.value}`)} />
            <${Field} label="Models" type="search" placeholder="Part of a name or a tag" ...${bind("search")} />
            <${Field} label="View" options=${[["", "By score"], ["time", "Over time"]]} ...${bind("view")} />
            <${Field} label="Average" options=${[["", "Over questions"], ["macro", "Over groups (macro)"]]} ...${bind("average")} />
          </div>
          <${Loaded} from=${board} view=${(data) => html`<${Board} board=${data} filter=${filter} choose=${(key) => set("chosen", key)} />`} />`
      : html`<${Empty} title="No banks yet"><a href="#/upload">Add a bank</a><//>`;
  return html`<${Heading} title="Leaderboard" /><${Loaded} from=${banks} view=${view} />`;
}
