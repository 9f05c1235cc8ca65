// The cards of a bank's page.

import { html } from "../vendor/htm-preact.js";
import { Dialog } from "../actions.js";
import { path, post, withQuery } from "../api.js";
import { count, counted, interval, score, searchFor, when } from "../format.js";
import { Field, Tick } from "../forms.js";
import { useAction, useFields, useMay, useResource, useSettled } from "../hooks.js";
import { goTo } from "../navigation.js";
import { LONGEST_LEASE } from "../settings.js";
import { LongTable, Table } from "../tables.js";
import { Aside, Card, Loaded, Problem, Small, Status } from "../ui.js";
import { isPublic } from "./banks.js";
import { JobTable } from "./job.js";
import { questionCell, Retire } from "./retiring.js";

const CHANGES = { replace: "uploaded or rolled back", append: "added to", sessions: "sessions added", retire: "questions retired", restore: "questions restored" };
const QUESTIONS = 25;

const hasHoles = (row) => !row.complete && !row.info.catalog;

function TopUp({ bank, row }) {
  const start = useAction(async () => goTo(path`#/sessions/${(await post("sessions", { bank: bank.name, model: row.name, top_up: row.name, lease_seconds: LONGEST_LEASE })).id}`));
  return html`<button aria-label="Top up ${row.name}" title="Start a session that asks the questions which it lacks" onClick=${start.run} disabled=${start.busy}>Top up</button><${Problem} error=${start.error} />`;
}

export function Models({ bank, isOld }) {
  const mayTopUp = useMay("evaluate") && !isOld && bank.status === "ready";
  const [{ search }, bind] = useFields({});
  const rows = useResource(path`banks/${bank.name}/rows?version=${bank.version}&limit=100000`);
  function result(row) {
    // Rounded as the leaderboard is, so that a mean such as 6.845 reads the same on both.
    if (row.origin === "file") return html`${score(row.mean && +row.mean.toPrecision(13), bank.scale)}<${Small}>${!row.complete && "of those it has"}<//>`;
    if (row.exact || row.estimate == null) return score(row.exact?.weighted, bank.scale);
    return html`${score(row.estimate, bank.scale)}<${Small}>${row.low < row.high && interval(row, bank.scale)}<//>`;
  }
  const source = (row) => [row.date, row.origin === "session" && `from a session on version ${row.info.bank_version}`, row.sampled && "sampled"].filter(Boolean).join(" · ");
  const columns = [
    ["Model", (row) => html`${row.name}<${Small}>${source(row)}<//>`, "text"],
    ["Answers", (row) => count(row.observed), "number"],
    ["Score", result, "number"],
    mayTopUp && rows.data?.items.some(hasHoles) && ["Holes", (row) => hasHoles(row) && html`<${TopUp} key=${row.name} bank=${bank} row=${row} />`, "number wraps", ""],
  ];
  function view({ items }) {
    const matches = searchFor(search);
    const found = items.filter((row) => matches(row.name)).reverse();
    return found.length ? html`<${LongTable} name="Models" columns=${columns} rows=${found} short />` : html`<p class="muted">No model matches.</p>`;
  }
  return html`<${Card} title="Models of the history">
    <${Field} label="Find a model" type="search" hint="The last to be added come first." ...${bind("search")} />
    <${Loaded} from=${rows} view=${view} />
  <//>`;
}

export function Questions({ bank, isOld }) {
  const [values, bind, set] = useFields({ ticked: [] });
  const { ticked } = values;
  const mayRetire = useMay("admin") && !isOld && !isPublic(bank);
  const isRanked = bank.status === "ready" && (bank.models > 0 || bank.donor);
  const wanted = { order: isRanked ? "hardest" : "bank", search: useSettled(values.search?.trim()), limit: QUESTIONS, version: bank.version };
  const questions = useResource(withQuery(path`banks/${bank.name}/questions`, wanted));
  const tick = (id) => (isOn) => set("ticked", isOn ? [...ticked, id] : ticked.filter((other) => other !== id));
  const withATick = (question) => html`<${Tick} checked=${ticked.includes(question.id)} onTick=${tick(question.id)}><div>${questionCell(question)}</div><//>`;
  const retired = (made) => goTo(path`#/banks/${bank.name}`, [`Version ${made.version} has ${counted(ticked.length, "question")} fewer.`]);
  const columns = [
    ["Question", mayRetire ? withATick : questionCell, "text"],
    isRanked && ["Typical score", (question) => score(question.typical_score, bank.scale), "number"],
    ["Models", (question) => count(question.observed), "number"],
  ];
  const view = ({ items, total }) =>
    items.length
      ? html`<${Table} name="Questions" columns=${columns} rows=${items} short />
          ${total > items.length && html`<${Aside}>${`These are ${count(items.length)} of ${count(total)}. Search for others, or export them all.`}<//>`}`
      : html`<p class="muted">No question matches.</p>`;
  return html`<${Card} title=${isRanked ? "Hardest questions" : "Questions"}>
    <${Field} label="Find a question" type="search" hint="By a part of its text or its id.${mayRetire ? " Tick those that you want to retire." : ""}" ...${bind("search")} />
    ${ticked.length > 0 && html`<div><${Retire} bank=${bank.name} questions=${ticked} onDone=${retired} /></div>`}
    <${Loaded} from=${questions} view=${view} keepPrevious />
  <//>`;
}

export function RollBack({ to, latest, label = "Roll back" }) {
  async function rollBack() {
    const made = await post(path`banks/${to.name}/rollback`, { version: to.version });
    const done = made.version === latest.version ? `Version ${made.version} is the same as version ${to.version}, so nothing changed.` : `Version ${made.version} is a copy of version ${to.version}.`;
    goTo(path`#/banks/${to.name}`, [done, ...made.warnings]);
  }
  const size = (version) => `${counted(version.models, "model")} and ${counted(version.questions, "question")}`;
  if (!useMay("admin")) return null;
  return html`<${Dialog} label=${label} name="Roll back to version ${to.version}" title="Roll back to version ${to.version}?" confirm="Roll back" onConfirm=${rollBack}>
    <p>New sessions will get a copy of version ${to.version}, with ${size(to)}, in the place of version ${latest.version}, with ${size(latest)}.</p>
    <p>Nothing is deleted, so you can roll forward again in the same way.</p>
  <//>`;
}

export function Versions({ bank, latest }) {
  const versions = useResource(path`banks/${bank.name}/versions?limit=1000`, () => 3000);
  const name = (one) =>
    html`<a href=${path`#/banks/${bank.name}?version=${one.version}`}>Version ${one.version}</a> ${one.status !== "ready" && html`<${Status} status=${one.status} />`}
      <${Small}>${`${one.version === 1 ? "made" : (CHANGES[one.change] ?? one.change)}, ${when(one.created_at)}`}<//>`;
  const columns = [
    ["Version", name, "text"],
    ["Questions", (one) => count(one.questions), "number"],
    ["Models", (one) => count(one.models), "number"],
    ["Use", (one) => (one.version >= latest.version ? html`<span class="muted">latest</span>` : html`<${RollBack} key=${one.version} to=${one} latest=${latest} />`), "number", ""],
  ];
  const view = ({ items }) => html`<${LongTable} name="Versions" columns=${columns} rows=${items} marked=${(one) => items.length > 1 && one.version === bank.version} short />`;
  return html`<${Card} title="Versions"><${Loaded} from=${versions} view=${view} /><//>`;
}

export function Backtests({ bank, width }) {
  const jobs = useResource(path`jobs?kind=backtest&limit=10&bank=${bank.name}`, () => 3000);
  const start = useAction(async () => goTo(path`#/jobs/${(await post(path`banks/${bank.name}/backtest`, { bank_version: bank.version, width })).id}`));
  const button = useMay("evaluate") && html`<button onClick=${start.run} disabled=${start.busy}>Run a backtest</button>`;
  return html`<${Card} title="Backtests" aside=${button}>
    <${Aside}>${`A backtest replays this bank's own models, to show what is saved${width ? ` at a width of ${width}` : ""} and whether the intervals hold.`}<//>
    <${Problem} error=${start.error} />
    ${jobs.data?.items.length > 0 && html`<${JobTable} jobs=${jobs.data.items} />`}
  <//>`;
}
