import { html } from "../vendor/htm-preact.js";
import { Delete, Export } from "../actions.js";
import { path, withQuery } from "../api.js";
import { count, counted, ratio, share } from "../format.js";
import { Field, numberIn } from "../forms.js";
import { useFields, useMay, useResource } from "../hooks.js";
import { readable } from "../settings.js";
import { Card, Facts, Figures, Heading, Loaded, Problem, Progress, Status } from "../ui.js";
import { Backtests, Models, Questions, RollBack, Versions } from "./bank-parts.js";
import { holes, isFitOnly, isPublic, usualWidth } from "./banks.js";
import { Borrowing } from "./borrowing.js";
import { PlanEstimate, usePlan } from "./planner.js";
import { Retired } from "./retiring.js";

function lead(bank, isOld) {
  if (isOld) return "This page shows the bank as it once was.";
  if (bank.status === "failed") return "This version could not be prepared: mend what the message names, or roll back.";
  if (bank.status === "fitting") return `The bank is learning from its history${bank.ready_version ? `, and sessions use version ${bank.ready_version} meanwhile` : ": sessions can start once that is done"}.`;
  if (isPublic(bank)) return "This public history guides runs on the same questions, and is never ranked or used as a reference.";
  if (bank.models) return `The bank is ready: the history of ${counted(bank.models, "model")}${bank.donor ? ", with a borrowed one," : ""} will choose the questions for a new one.`;
  const { matched, questions } = bank.summary?.borrowing ?? {};
  if (matched < questions) return `The bank is ready: it has no history of its own yet, and a borrowed one matches ${count(matched)} of its ${counted(questions, "question")}.`;
  if (bank.donor) return "The bank is ready: it has no history of its own yet, so a borrowed one will choose the questions.";
  return "The bank is ready, but has no history: add earlier results, and sessions will need fewer questions.";
}

function filesOf({ name, version, models }) {
  const address = (query) => withQuery(path`banks/${name}/export`, { version, ...query });
  return [
    ["Whole bank", "A .faqbank file, which loses nothing and can be uploaded again.", address({})],
    models > 0 && ["Scores, long", "CSV with a row for each score.", address({ format: "csv", layout: "long" })],
    models > 0 && ["Scores, wide", "CSV with a row for each model.", address({ format: "csv", layout: "wide" })],
    models > 0 && ["Scores, Parquet", "A row for each score, for a DataFrame.", address({ format: "parquet" })],
    ["Questions", "CSV with ids, texts, groups and weights.", address({ format: "csv", part: "questions" })],
  ];
}

function WhatGoes({ name }) {
  const running = (study) => study.status === "running" && html`<p><a href=${path`#/studies/${study.id}`}>Open ${study.name ?? study.id} to stop it</a></p>`;
  return html`<${Loaded} from=${useResource(path`banks/${name}/deletion`)} view=${({ sentence, studies }) => html`<p>${sentence}</p>${studies.map(running)}`} />`;
}

function Buttons({ bank, isOld }) {
  const { name } = bank;
  const [mayAdd, mayEvaluate] = [useMay("admin") && !isOld, useMay("evaluate") && !isOld];
  return html`<${Status} status=${bank.status} />
    ${!isOld && !isPublic(bank) && html`<a class="button" href=${path`#/leaderboard/${name}`}>Leaderboard</a><a class="button" href=${path`#/series/${name}`}>Nightly series</a>`}
    <${Export} files=${filesOf(bank)} />
    ${mayAdd &&
    html`<a class="button" href=${withQuery("#/upload", { bank: name })}>Add history</a>
      <a class="button" href=${withQuery("#/upload", { bank: name, change: "replace" })}>Replace</a>
      <${Delete} what="bank" address=${path`banks/${name}`} then="#/banks"><${WhatGoes} name=${name} /><//>`}
    ${mayEvaluate && bank.ready_version && !isPublic(bank) && html`<a class="button primary" href=${withQuery("#/new-session", { bank: name })}>New session</a>`}`;
}

function factsOf({ settings: { catalog, ...settings } }) {
  const { source, licence, citation } = catalog ?? {};
  return readable({ source: source && `github.com/${source}`, licence, citation, ...settings });
}

function Details({ bank, latest }) {
  const isOld = bank.version < latest.version;
  const hasPlan = bank.status === "ready" && !isPublic(bank);
  const [typed, bind] = useFields({ width: usualWidth(bank) });
  const width = numberIn(typed.width);
  const plan = usePlan(hasPlan ? bank : undefined, { width });
  const expected = plan.data?.plan;
  const facts = factsOf(bank);
  const figures = [
    ["Questions", count(bank.questions), `scored from ${bank.scale[0]} to ${bank.scale[1]}`],
    isFitOnly(bank) ? ["History", "A fit", "published without the models' scores"] : ["Models", count(bank.models), "in the history"],
    !isFitOnly(bank) && ["Holes", holes(bank), `${count(bank.observed)} scores are there`],
    hasPlan && ["Share of a full run", expected ? share(expected.share_of_full_run) : "–", expected && `expected for a width of ${expected.width}`],
    hasPlan && ["Label ratio", ratio(expected?.label_ratio), expected?.label_ratio && "against a random sample"],
  ];
  return html`<${Heading} title=${bank.name} about="Version ${bank.version}${isOld ? ` of ${latest.version}` : ""}" lead=${lead(bank, isOld)}><${Buttons} bank=${bank} isOld=${isOld} /><//>
    ${isOld &&
    html`<div class="notice bar apart">
      <p>This is an old version. <a href=${path`#/banks/${bank.name}`}>The latest is version ${latest.version}.</a></p>
      <${RollBack} to=${bank} latest=${latest} label="Roll back to this one" />
    </div>`}
    <${Problem} error=${bank.error} />
    <${Card}><${Figures} items=${figures} />${bank.status === "fitting" && html`<${Progress} of=${bank} label="Fitting" />`}<//>
    <div class="halves">
      <div class="stack">
        ${hasPlan &&
        html`<${Card} title="What a score will cost">
          <div class="fields"><${Field} label="Width" type="number" min="0" hint="Of the interval: high less low." ...${bind("width")} /></div>
          <${PlanEstimate} from=${plan} />
        <//>`}
        <${Borrowing} bank=${bank} mayChange=${!isOld && !isPublic(bank)} />
        ${bank.models > 0 && html`<${Models} bank=${bank} isOld=${isOld} />`}
        ${facts.length > 0 && html`<${Card} title="How the scores were made"><${Facts} items=${facts} /><//>`}
      </div>
      <div class="stack">
        <${Questions} bank=${bank} isOld=${isOld} />
        <${Retired} bank=${bank} isOld=${isOld} />
        ${bank.models > 0 && html`<${Backtests} bank=${bank} width=${width} />`}
        <${Versions} bank=${bank} latest=${latest} />
      </div>
    </div>`;
}

export function Bank({ name, query }) {
  const every = ({ status }) => (status === "fitting" ? 500 : 3000);
  const latest = useResource(path`banks/${name}`, every);
  const named = useResource(query.version ? withQuery(path`banks/${name}`, { version: query.version }) : null, every);
  const view = (bank) => html`<${Details} key=${String(bank.scale)} bank=${bank} latest=${latest.data} />`;
  return html`<${Loaded} from=${query.version && latest.data ? named : latest} view=${view} />`;
}
