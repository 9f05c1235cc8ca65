// A regression report: what changed against a reference, overall, by group and question by question.

import { html, useState } from "../vendor/htm-preact.js";
import { Export } from "../actions.js";
import { get, path, withQuery } from "../api.js";
import { bar, fixed, possible, searchFor } from "../format.js";
import { Field } from "../forms.js";
import { useLoader, useQueryFields, useResource } from "../hooks.js";
import { Badges, byNames, plain, Result, ResultTable } from "../result.js";
import { Axis, axisFor, More, Range } from "../tables.js";
import { Badge, Card, Empty, Heading, Loaded } from "../ui.js";
import { useKnownModels } from "./banks.js";
import { RepliesCommand } from "./commands.js";
import { Retire } from "./retiring.js";
import { PartOf } from "./session-parts.js";

const PAGE = 20;
const TONES = { worse: "bad", better: "good" };

function Groups({ report: { view, subjects, scale } }) {
  if (!subjects.length) return null;
  const [groups, axis] = [byNames(subjects), axisFor(subjects, possible(scale, true), 0)];
  const plot = [html`<${Axis} axis=${axis} scale=${scale} />`, (name) => html`<${Range} of=${groups.get(name)} axis=${axis} mark=${0} faint=${!groups.get(name).flag} />`, "plot"];
  return html`<${ResultTable} table=${view.tables[0]} plot=${plot} notes=${["The upright line marks no change."]} short />`;
}

function Side({ role, name, flip, prefix, scale }) {
  const [scored, margin, reply] = ["score", "margin", "output"].map((field) => flip[prefix + field]);
  return html`<div class="side">
    <p class="small"><strong>${role} scored ${bar(scored, scale)}</strong>${margin != null && `, with a margin of ${fixed(margin, 2)}`} <span class="muted">${name}</span></p>
    ${reply != null && html`<pre tabindex="0" role="group" aria-label="The ${role.toLowerCase()}'s reply">${reply || html`<span class="muted">An empty reply</span>`}</pre>`}
  </div>`;
}

function Flip({ flip, report, isRetired, onRetired }) {
  const place = [flip.question, flip.doc_id != null && `doc_id ${flip.doc_id}`, flip.group].filter(Boolean).join(" · ");
  const shared = { flip, scale: report.scale };
  return html`<article class="flip" aria-label=${flip.question}>
    <div class="bar apart">
      <p><${Badge} tone=${TONES[flip.change]}>Got ${flip.change}<//> <span class="muted small">${place}</span></p>
      ${isRetired ? html`<${Badge}>Retired<//>` : html`<div class="small"><${Retire} bank=${report.bank} questions=${[flip.question]} label="Retire" name="Retire ${flip.question}" onDone=${onRetired} /></div>`}
    </div>
    ${flip.text && html`<p class="question" tabindex=${flip.text.length > 300 ? 0 : undefined}>${flip.text}</p>`}
    <div class="sides">
      <${Side} role="Reference" name=${report.reference} prefix="reference_" ...${shared} />
      <${Side} role="Model" name=${report.model} prefix="" ...${shared} />
    </div>
  </article>`;
}

function Questions({ report, filter, bind }) {
  const [shown, setShown] = useState(PAGE);
  const retired = useResource(path`banks/${report.bank}/retired?limit=100000`);
  const gone = new Set(retired.data?.items.map(({ id }) => id));
  const { questions } = report;
  const matches = searchFor(filter.search);
  const found = questions.filter((flip) => (!filter.change || flip.change === filter.change) && matches(...[flip.question, flip.group, flip.text, flip.output, flip.reference_output].filter(Boolean)));
  const notes = [
    !questions.length && "There are none.",
    questions.some((flip) => flip.margin != null || flip.reference_margin != null) && "A margin is how far a model put the right choice above the best wrong one: near 0, it nearly tied.",
  ];
  return html`<${Card} title="Questions that flipped">
    <p class="muted">${notes.filter(Boolean).join(" ")}</p>
    ${questions.some((flip) => flip.output == null || flip.reference_output == null) &&
    html`<details><summary>Some replies are missing, since they stay on the machine that ran the model</summary><${RepliesCommand} report=${report} reference=${filter.reference} /></details>`}
    ${questions.length > 0 &&
    html`<div class="fields filters" role="search">
      <${Field} label="Show" options=${[["", "Both ways"], ["worse", "Got worse"], ["better", "Got better"]]} ...${bind("change")} />
      <${Field} label="Find" type="search" placeholder="A group, an id or any text" ...${bind("search")} />
    </div>`}
    <div>${found.slice(0, shown).map((flip) => html`<${Flip} key=${flip.question} flip=${flip} report=${report} isRetired=${gone.has(flip.question)} onRetired=${retired.reload} />`)}</div>
    ${questions.length > 0 && !found.length && html`<p class="muted">No question matches.</p>`}
    <${More} shown=${shown} total=${found.length} onMore=${setShown} />
  <//>`;
}

function Report({ session, query }) {
  const [filter, bind] = useQueryFields(query);
  const usual = session.baseline ?? session.reference ?? session.parent;
  const reference = session.baseline ?? (filter.reference || usual);
  const known = useKnownModels(session.bank, undefined, session.id);
  const wanted = { reference, lower_is_better: filter.lower };
  const address = path`sessions/${session.id}/flips`;
  const asked = reference && withQuery(address, wanted);
  // Replies can be sent long after the finish, which changes nothing else.
  const report = useLoader(asked ? `${asked} ${session.status}` : null, () => get(asked), () => (session.status === "running" ? 2000 : 10000));
  const files = [
    ["Report", "One page, to pass on.", withQuery(address, { ...wanted, format: "html" }), `changes-${session.id}.html`],
    ["Markdown", "For a pull request.", withQuery(address, { ...wanted, format: "markdown" })],
    ["JSON", "Every figure and reply, for programs.", asked, `changes-${session.id}.json`],
  ];
  const view = (found) =>
    html`<${Result} view=${found.view} />
      <${Groups} report=${found} />
      <${Questions} report=${found} filter=${filter} bind=${bind} />`;
  const title = report.data ? plain(report.data.view.title) : "What changed";
  const about = html`The session of <a href=${path`#/sessions/${session.id}`}>${session.model}</a><${PartOf} session=${session} />`;
  // A nightly gate keeps its reference as a session's id.
  const nameOf = (one) => session.result.comparisons.filter((run) => run.session === one).map(({ name }) => `${name}, session ${one}`)[0] ?? one;
  const references = [...(usual ? [] : [["", "Choose…"]]), ...[...new Set([usual, reference, ...known].filter(Boolean))].map((one) => [one, nameOf(one)])];
  const direction = filter.lower ?? String(report.data?.lower_is_better ?? false);
  return html`<${Heading} title=${title} about=${about}><${Badges} view=${session.view} />
      <a class="button" href=${session.study ? path`#/studies/${session.study}` : path`#/sessions/${session.id}`}>${session.study ? "Back to the study" : "Back to the session"}</a>
      ${report.data && html`<${Export} files=${files} />`}
    <//>
    <div class="fields roomy">
      ${!session.baseline && html`<${Field} label="Reference" options=${references} ...${bind("reference")} value=${reference ?? ""} />`}
      <${Field} label="Better is" options=${[["false", "A higher score"], ["true", "A lower score"]]} ...${bind("lower")} value=${direction} />
    </div>
    ${report.error?.status === 404 ? html`<${Empty} title="Choose another reference"><p role="alert">${report.error.message}</p><//>` : reference ? html`<${Loaded} from=${report} view=${view} />` : html`<${Empty} title="Choose a reference"><p>Pick the model that this one should match, to see where the two differ.</p><//>`}`;
}

export function Changes({ name, query }) {
  const session = useResource(path`sessions/${name}`, ({ status }) => (status === "running" ? 2000 : 5000));
  return html`<${Loaded} from=${session} view=${(data) => html`<${Report} session=${data} query=${query} />`} />`;
}
