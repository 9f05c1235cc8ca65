// The frame of a suite's or a race's page.

import { html } from "../vendor/htm-preact.js";
import { Delete, Export, tableFiles } from "../actions.js";
import { path } from "../api.js";
import { bar, confidence, count, counted, interval, money, when } from "../format.js";
import { useMay } from "../hooks.js";
import { usersTags } from "../settings.js";
import { Card, Facts, Heading, Loaded, Notes } from "../ui.js";
import { StudyCommands } from "./commands.js";
import { Extend, Stop } from "./endings.js";
import { useLiveStudy } from "./live.js";
import { Race } from "./race.js";
import { studyName, studySize, StudyStatus } from "./studies.js";
import { Suite } from "./suite.js";

function Buttons({ study, reload }) {
  const { id, kind, settings, result } = study;
  const address = path`studies/${id}`;
  const own = { what: kind, address, onDone: reload };
  const files = [
    ["Report", "One page with the finding and its chart, to pass on.", `${address}/report`, `${kind}-${id}.html`],
    ...tableFiles(`${address}/export`),
    ["Questions", "What was asked, with texts and scores, as CSV.", `${address}/export?part=questions&format=csv`],
  ];
  const canBeExtended = result.stop_reason !== "exhausted" || Object.keys(result.failed ?? {}).length > 0;
  const limits = kind === "race" ? ["tolerance"] : ["width", "task_width"];
  return html`<${Export} files=${files} />
    ${study.status === "running" ? html`<${Stop} ...${own} />` : canBeExtended && html`<${Extend} ...${own} limits=${limits} settings=${settings} result=${result} spent=${result.calls} />`}
    <${Delete} ...${own} then="#/studies"><p>Its ${counted(study.members.length, "session")} and their scores go with it. Rows that they added to a history stay.</p><//>`;
}

function About({ study: { kind, settings, result } }) {
  const before = (one) => (kind === "race" ? `${one.best ?? "nobody"} ${one.decided ? "won" : "led"} at ${counted(one.calls, "call")}` : `${interval(one, result.scale)} at ${counted(one.labels, "label")}`);
  const items = [
    ["Model", settings.model],
    ["Baseline", settings.baseline],
    ["Bank", settings.bank && html`<a href=${path`#/banks/${settings.bank}?version=${settings.bank_version}`}>${settings.bank} v${settings.bank_version}</a>`],
    ["Tolerance", settings.tolerance],
    ["Better is", settings.lower_is_better && "Lower"],
    ["Width", settings.width],
    ["Width of each task", settings.task_width],
    ["Budget", settings.budget && count(settings.budget)],
    ["Threshold", settings.threshold != null && bar(settings.threshold, result.scale)],
    ["Max cost", settings.max_cost && money(settings.max_cost)],
    ["Max tokens", settings.max_tokens_total && count(settings.max_tokens_total)],
    ["Confidence", confidence(result.level)],
    ["Joins the history", settings.add_to_history ? "Yes, once it has finished" : "No"],
    ["Before it was extended", result.earlier.map(before).join("; ")],
    ["Tags", usersTags(settings.tags).join(", ")],
  ];
  return html`<${Card} title="About this ${kind}"><${Facts} items=${items} /><//>`;
}

function Details({ study, rounds, query, reload }) {
  const { result } = study;
  const mayFeed = useMay("evaluate") && study.status === "running";
  const before = result.earlier.at(-1);
  const isWaiting = before ? (before.calls ?? before.labels) === (study.kind === "race" ? result.calls : result.labels) : result.calls === 0;
  // An event may come before the study is read again, and must not run ahead of it.
  const results = [...rounds.filter(({ revision }) => revision <= study.revision).map((round) => round.result), result];
  const commands = mayFeed && html`<details class="card" open=${isWaiting}><summary>Connect a harness</summary><${StudyCommands} study=${study} /></details>`;
  return html`<${Heading} title=${studyName(study)} about="${studySize(study)} · started ${when(study.created_at)}">
      <span role="status"><${StudyStatus} study=${study} /></span>
      <${Buttons} study=${study} reload=${reload} />
    <//>
    <${Notes} notes=${mayFeed && isWaiting ? [`This ${study.kind} waits for scores: run the command below.`] : []} />
    <${study.kind === "race" ? Race : Suite} study=${study} results=${results} query=${query} commands=${commands} />
    <${About} study=${study} />`;
}

export function Study({ name, query }) {
  const live = useLiveStudy(name);
  return html`<${Loaded} from=${live} view=${(study) => html`<${Details} study=${study} rounds=${live.rounds} query=${query} reload=${live.reload} />`} />`;
}
