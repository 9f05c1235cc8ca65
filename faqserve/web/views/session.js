// A session's page.

import { html } from "../vendor/htm-preact.js";
import { Delete, Export } from "../actions.js";
import { path } from "../api.js";
import { useMay } from "../hooks.js";
import { Result, ResultTable } from "../result.js";
import { Loaded } from "../ui.js";
import { Band } from "./band.js";
import { SessionCommands } from "./commands.js";
import { Flight } from "./flight.js";
import { LABELS_TAG } from "./labels.js";
import { useLiveSession } from "./live.js";
import { Extend, runFiles, Stop } from "./run-buttons.js";
import { ConnectHarness, RunHeading } from "./run.js";
import { Groups, PartOf, Recent, SessionSettings } from "./session-parts.js";

function canBeExtended(session) {
  const isOneRun = session.sampled && ["width", "budget", "threshold", "margin", "max_cost", "max_tokens_total"].every((name) => session[name] == null);
  return session.status === "finished" && session.method !== "paper" && session.result.stop_reason !== "exhausted" && !isOneRun;
}

function Buttons({ session, reload, isBlind }) {
  const { id, result } = session;
  const address = path`sessions/${id}`;
  const files = [...runFiles(address, `session-${id}`), ["Draws", "All that it takes to recompute the result, as CSV.", `${address}/draws?format=csv&texts=true`]];
  const target = { what: "session", address, onDone: reload };
  return html`${session.tags.includes(LABELS_TAG) && html`<a class="button" href=${path`#/labels/${id}`}>People's answer</a>`}
    ${result.scored > 0 && !isBlind && html`<a class="button" href=${path`#/changes/${id}`}>What changed</a>`}
    ${session.series && html`<a class="button" href=${path`#/series/${session.bank}`}>Nightly series</a>`}
    <${Export} files=${files} />
    ${!session.study &&
    html`${session.status === "running" && html`<${Stop} ...${target} />`}
      ${canBeExtended(session) && html`<${Extend} ...${target} limits=${["width"]} settings=${session} result=${result} spent=${result.scored} />`}
      <${Delete} ...${target} then="#/sessions"><p>Its scores and its result go. A row that it added to the history stays. Without one, no run can be compared with it any more.</p><//>`}`;
}

function Details({ session, points, reconnecting, reload }) {
  // A grader may come by, and the predictions of the items in hand would give the judge's scores away.
  const isBlind = session.status === "running" && session.tags.includes(LABELS_TAG);
  const mayFeed = useMay("evaluate") && session.status === "running" && !session.study && !isBlind;
  const metrics = session.view.tables.find(({ kind }) => kind === "metrics");
  const about = html`<a href=${path`#/banks/${session.bank}?version=${session.bank_version}`}>${session.bank} v${session.bank_version}</a><${PartOf} session=${session} />`;
  return html`<${RunHeading} run=${session} about=${about} reconnecting=${reconnecting}><${Buttons} session=${session} reload=${reload} isBlind=${isBlind} /><//>
    <${Result} view=${session.view}>${points.length > 0 && html`<${Band} session=${session} points=${points} />`}<//>
    ${mayFeed && html`<${ConnectHarness} run=${session}><${SessionCommands} session=${session} /><//>`}
    <${Flight} run=${session} address=${path`sessions/${session.id}`} waves=${!session.study && session.waves} />
    ${metrics && html`<${ResultTable} table=${metrics} />`}
    ${session.result.scored > 0 && html`<${Groups} session=${session} />`}
    <div class="halves"><${SessionSettings} session=${session} />${!isBlind && html`<${Recent} session=${session} />`}</div>`;
}

export function Session({ name }) {
  const live = useLiveSession(name);
  return html`<${Loaded} from=${live} view=${(data) => html`<${Details} ...${data} reconnecting=${live.reconnecting} reload=${live.reload} />`} />`;
}
