// The frame of a suite's or a race's page.

import { html } from "../vendor/htm-preact.js";
import { Delete, Export } from "../actions.js";
import { path } from "../api.js";
import { confidence, counted, words } from "../format.js";
import { useMay } from "../hooks.js";
import { Loaded } from "../ui.js";
import { StudyCommands } from "./commands.js";
import { Flight } from "./flight.js";
import { useLiveStudy } from "./live.js";
import { Race } from "./race.js";
import { Extend, runFiles, Stop } from "./run-buttons.js";
import { ConnectHarness, RunHeading, Settings } from "./run.js";
import { Suite } from "./suite.js";

function Buttons({ study, reload }) {
  const { id, kind, settings, result } = study;
  const address = path`studies/${id}`;
  const target = { what: kind, address, onDone: reload };
  const canBeExtended = !study.deleted.length && (result.stop_reason !== "exhausted" || Object.keys(result.failed ?? {}).length > 0);
  const limits = kind === "race" ? ["tolerance"] : ["width", "task_width"];
  return html`<${Export} files=${runFiles(address, `${kind}-${id}`)} />
    ${study.status === "running" ? html`<${Stop} ...${target} />` : canBeExtended && html`<${Extend} ...${target} limits=${limits} settings=${settings} result=${result} spent=${result.calls} />`}
    <${Delete} ...${target} then="#/studies"><p>Its ${counted(study.members.length, "session")} and their scores go with it. Rows that they added to a history stay.</p><//>`;
}

function Details({ study, rounds, query, reload }) {
  const { kind, settings, result } = study;
  const mayFeed = useMay("evaluate") && study.status === "running";
  // An event may come before the study is read again, and must not run ahead of it.
  const results = [...rounds.filter(({ revision }) => revision <= study.revision).map((round) => round.result), result];
  const commands = mayFeed && html`<${ConnectHarness} run=${study}><${StudyCommands} study=${study} /><//>`;
  const about = settings.bank ? html`<a href=${path`#/banks/${settings.bank}?version=${settings.bank_version}`}>${settings.bank} v${settings.bank_version}</a>` : words(kind);
  const more = [
    ["Confidence", confidence(result.level)],
    ["A failed call scores", settings.failure_score],
    ["Joins the history", settings.add_to_history ? "Yes, once it has finished" : "No"],
  ];
  return html`<${RunHeading} run=${study} about=${about}><${Buttons} study=${study} reload=${reload} /><//>
    <${kind === "race" ? Race : Suite} study=${study} results=${results} query=${query}>
      ${commands}
      <${Flight} run=${study} address=${path`studies/${study.id}`} waves=${settings.waves} />
    <//>
    <${Settings} settings=${settings} more=${more} />`;
}

export function Study({ name, query }) {
  const live = useLiveStudy(name);
  return html`<${Loaded} from=${live} view=${(study) => html`<${Details} study=${study} rounds=${live.rounds} query=${query} reload=${live.reload} />`} />`;
}
