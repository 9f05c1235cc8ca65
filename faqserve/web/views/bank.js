import { html } from "../vendor/htm-preact.js";
import { path, post, withQuery } from "../api.js";
import { count, ratio, score, share } from "../format.js";
import { useAction, useFields, useMay, useResource, useSettled } from "../hooks.js";
import { Card, Field, Figures, Heading, Loaded, Problem, Progress, Status, Table } from "../ui.js";
import { holes, SIZE_COLUMNS } from "./banks.js";
import { JobTable } from "./job.js";
import { PlanEstimate, usePlan } from "./planner.js";

function Hardest({ bank }) {
  const questions = useResource(path`banks/${bank.name}/questions?order=hardest&limit=25&version=${bank.version}`);
  const columns = [
    ["Question", (question) => html`<span class="clamp" title=${question.id}>${question.text ?? question.id}</span>`, "text"],
    ["Typical score", (question) => score(question.typical_score, bank.scale), "number"],
    ["Models", (question) => count(question.observed), "number"],
  ];
  const view = ({ items }) => html`<${Table} name="Questions" columns=${columns} rows=${items} short />`;
  return html`<${Card} title="Hardest questions"><${Loaded} from=${questions} view=${view} /><//>`;
}

function Versions({ bank }) {
  const versions = useResource(path`banks/${bank.name}/versions?limit=50`, () => 3000);
  const changes = { replace: "uploaded", append: "history added", sessions: "sessions added" };
  const link = (version) => html`<a href=${path`#/banks/${bank.name}?version=${version.version}`}>v${version.version}</a> ${changes[version.change]}`;
  const columns = [["Version", link, "short"], SIZE_COLUMNS[0], SIZE_COLUMNS[2], SIZE_COLUMNS[4]];
  const view = ({ items }) => html`<${Table} name="Versions" columns=${columns} rows=${items} short />`;
  return html`<${Card} title="Versions"><${Loaded} from=${versions} view=${view} /><//>`;
}

function Backtests({ bank }) {
  const jobs = useResource(path`jobs?kind=backtest&limit=10&bank=${bank.name}`, () => 3000);
  const start = useAction(async () => {
    const job = await post(path`banks/${bank.name}/backtest`, { bank_version: bank.version });
    location.hash = path`#/jobs/${job.id}`;
  });
  const button = useMay("evaluate") && html`<button onClick=${start.run} disabled=${start.busy}>Run a backtest</button>`;
  return html`<${Card} title="Backtests" aside=${button}>
    <p class="muted">A backtest replays this bank's own models, to show what is saved and whether the intervals hold.</p>
    <${Problem} error=${start.error} />
    ${jobs.data?.items.length > 0 && html`<${JobTable} jobs=${jobs.data.items} />`}
  <//>`;
}

function Details({ bank }) {
  const isReady = bank.status === "ready";
  const [values, bind] = useFields({ width: String((bank.scale[1] - bank.scale[0]) / 20) });
  const plan = usePlan(isReady ? bank : undefined, useSettled(Number(values.width)));
  const expected = plan.previous?.plan;
  const settings = Object.entries(bank.settings).map(([name, value]) => `${name} ${typeof value === "string" ? value : JSON.stringify(value)}`);
  const [mayAdd, mayEvaluate] = [useMay("admin"), useMay("evaluate")];
  const figures = [
    ["Questions", count(bank.questions), `scored from ${bank.scale[0]} to ${bank.scale[1]}`],
    ["Models", count(bank.models), bank.donor && `borrows from ${bank.donor}`],
    ["Holes", holes(bank), `${count(bank.observed)} scores`],
    ["Factors", count(bank.summary?.rank), "chosen by the fit"],
    ["Share of a full run", expected ? share(expected.share_of_full_run) : "–", expected && `expected for a width of ${expected.width}`],
    ["Label ratio", ratio(expected?.label_ratio), expected?.label_ratio && "a random sample's labels over ours"],
  ];
  return html`<${Heading} title=${bank.name} about=${[`Version ${bank.version}`, ...settings].join(" · ")}>
      <${Status} status=${bank.status} />
      <a class="button" href=${path`#/leaderboard/${bank.name}`}>Leaderboard</a>
      <a class="button" href=${path`v1/banks/${bank.name}/export?version=${bank.version}`} download>Export</a>
      ${mayAdd && html`<a class="button" href=${withQuery("#/upload", { bank: bank.name })}>Add history</a>`}
      ${mayEvaluate && bank.ready_version && html`<a class="button primary" href=${withQuery("#/new-session", { bank: bank.name })}>New session</a>`}
    <//>
    <${Problem} error=${bank.error} />
    <${Card}><${Figures} items=${figures} />${bank.status === "fitting" && html`<${Progress} of=${bank} label="Fitting" />`}<//>
    <div class="halves">
      <div class="stack">
        ${isReady && html`<${Card} title="What a width will cost">
          <div class="fields"><${Field} label="Width" type="number" min="0" ...${bind("width")} /></div>
          <${PlanEstimate} from=${plan} />
        <//>`}
        ${bank.models > 0 && html`<${Backtests} bank=${bank} />`}
        <${Versions} bank=${bank} />
      </div>
      ${isReady && (bank.models > 0 || bank.donor) && html`<${Hardest} bank=${bank} />`}
    </div>`;
}

export function Bank({ name, query }) {
  const bank = useResource(withQuery(path`banks/${name}`, { version: query.version }), ({ status }) => (status === "fitting" ? 500 : 5000));
  return html`<${Loaded} from=${bank} view=${(data) => html`<${Details} bank=${data} />`} />`;
}
