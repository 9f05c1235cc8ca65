// The forms that start a suite or a race.

import { html } from "../vendor/htm-preact.js";
import { get, path, post, withQuery } from "../api.js";
import { Field, isBlank, namesIn, numberIn, Tick, Ticks } from "../forms.js";
import { useAction, useFields, useLoader } from "../hooks.js";
import { goTo } from "../navigation.js";
import { Card, Heading, Notes, Problem } from "../ui.js";
import { isPublic, ReadyBanks, usualBank, usualWidth } from "./banks.js";
import { LAST_PASS, SeriesFields, seriesIn } from "./series-fields.js";

const LEVELS = [["0.9", "90%"], ["", "95%"], ["0.99", "99%"]];
const GATES = [["", "None"], ["overall", "The overall score must reach a threshold"], ["tasks", "Every task must reach a threshold"], ["margin", "No task may be worse by more than a margin"]];

/** What both kinds take for each bank. */
const onABank = (values) => ({ sampled: values.sampled, failure_score: numberIn(values.failure_score) });

/** `waiting` says why the study cannot start yet. */
function Form({ kind, fields: [values, bind, set], body, waiting, more, children }) {
  const numbers = Object.fromEntries(["budget", "level", "max_cost", "max_tokens_total", "waves"].map((name) => [name, numberIn(values[name])]));
  const shared = { kind, ...numbers, name: values.name?.trim() || undefined, tags: namesIn(values.tags), add_to_history: values.add_to_history };
  const start = useAction(async () => goTo(path`#/studies/${(await post("studies", { ...shared, ...body() })).id}`));
  const tick = (name, words) => html`<${Tick} checked=${values[name]} onTick=${(ticked) => set(name, ticked)}>${words}<//>`;
  return html`<form class="stack" onSubmit=${start.run}>
    ${children}
    <details class="card">
      <summary>More settings</summary>
      <div class="fields">
        ${more}
        <${Field} label="Confidence" options=${LEVELS} hint="How often the result holds." ...${bind("level")} />
        <${Field} label="Waves" type="number" step="1" min="1" hint="Finish in at most this many rounds." ...${bind("waves")} />
        <${Field} label="Max cost" type="number" min="0" hint="Every score must then come with its cost." ...${bind("max_cost")} />
        <${Field} label="Max tokens total" type="number" step="1" min="1" hint="Every score must then come with its tokens." ...${bind("max_tokens_total")} />
        <${Field} label="A failed call scores" type="number" hint="Left empty, its question is asked again." ...${bind("failure_score")} />
        <${Field} label="Tags" hint="With commas between them." ...${bind("tags")} />
        ${tick("sampled", "Answers are sampled: estimate expected scores")}
        ${tick("add_to_history", "Add the scores to the history")}
      </div>
    </details>
    <${Problem} error=${start.error} />
    <div class="bar">
      <button class="primary" disabled=${start.busy || Boolean(waiting)}>Start the ${kind}</button>
      <span class="muted small" role="status">${waiting || "The next page gives the lines that connect your grader."}</span>
    </div>
  </form>`;
}

const Budget = (control) => html`<${Field} label="Budget" type="number" step="1" min="1" hint="The most questions in all." ...${control} />`;
const Name = (control) => html`<${Field} label="Name" hint="For the list, such as a release's." ...${control} />`;

/** The models that have a full run on every one of these banks. A public history's are never a reference. */
function useReferences(banks) {
  async function load() {
    const lists = await Promise.all(banks.map(({ name, version }) => get(withQuery(path`banks/${name}/rows`, { version, limit: 10000 }))));
    const [first = [], ...others] = lists.map(({ items }) => new Set(items.filter((row) => row.exact && !row.info.catalog).map(({ name }) => name)));
    return [...first].filter((name) => others.every((names) => names.has(name)));
  }
  return useLoader(JSON.stringify(banks.map(({ name }) => name)), load).data ?? [];
}

function SuiteForm({ banks, fitting }) {
  const fields = useFields({ tasks: [], lower: [], weights: {} });
  const [values, bind, set] = fields;
  const offered = [...banks.filter((bank) => !isPublic(bank)), ...fitting].toSorted((a, b) => a.name.localeCompare(b.name));
  const banksOf = (tasks) => tasks.map((task) => offered.find(({ name }) => name === task)).filter(Boolean);
  const scalesOf = (tasks) => new Set(banksOf(tasks).map(({ scale }) => String(scale))).size;
  const scaleOf = (tasks) => (scalesOf(tasks) === 1 ? banksOf(tasks)[0].scale : [0, 1]);
  const [chosen, scale, { gate }] = [banksOf(values.tasks), scaleOf(values.tasks), values];
  const baseline = values.baseline?.trim() || undefined;
  const references = [...useReferences(chosen), LAST_PASS];
  const reference = !baseline && references.includes(values.reference) ? values.reference : undefined;
  const isASeries = reference === LAST_PASS && gate === "margin";
  const { reference: tasksReference, ...series } = isASeries ? seriesIn(values) : { reference };
  // A width is only suggested while nothing else says when to stop, since it could end a gate undecided.
  const width = values.width ?? (!gate && [values.budget, values.task_width].every(isBlank) ? usualWidth({ scale }) : "");
  function choose(tasks) {
    if (String(scaleOf(tasks)) !== String(scale)) for (const name of ["width", "task_width", "threshold", "margin", "max_drift"]) set(name, undefined);
    set("tasks", tasks);
  }
  const weightOf = (task) => (Object.hasOwn(values.weights, task) ? values.weights[task] : "");
  function taskOf({ name }) {
    const bar = gate === "tasks" && { threshold: Number(values.threshold) };
    return [name, { bank: name, ...onABank(values), ...bar, reference: tasksReference, weight: numberIn(weightOf(name)), lower_is_better: values.lower.includes(name) }];
  }
  function body() {
    const model = values.model.trim();
    if (!chosen.length) throw new Error("Tick at least one task.");
    if (baseline === model) throw new Error("The baseline is the model itself. Name the other model, or leave the baseline empty.");
    if (gate === "margin" && !baseline && !reference) throw new Error("A margin counts from a reference or from a baseline: name one of the two.");
    if (gate === "tasks" && scalesOf(values.tasks) > 1) throw new Error("The tasks' scales differ, so one threshold cannot be the bar of each.");
    const bar = { overall: { threshold: Number(values.threshold) }, margin: { margin: Number(values.margin) } }[gate];
    return { model, baseline, tasks: Object.fromEntries(chosen.map(taskOf)), width: numberIn(width), task_width: numberIn(values.task_width), ...bar, ...series };
  }
  const unready = chosen.filter((bank) => fitting.includes(bank)).map(({ name }) => name);
  const onTheScale = `on ${scale[0]} to ${scale[1]}`;
  const more = html`<${Field} label="Task width" type="number" min="0" hint="Of each task's interval, ${onTheScale}." ...${bind("task_width")} />
    ${chosen.length > 1 && chosen.map(({ name }) => html`<${Field} key=${name} label="Weight of ${name}" type="number" min="0" placeholder="1" value=${weightOf(name)} onInput=${(event) => set("weights", { ...values.weights, [name]: event.target.value })} />`)}`;
  return html`<${Form} kind="suite" fields=${fields} body=${body} more=${more} waiting=${unready.length > 0 && `The suite can start once the fit of ${unready.join(", ")} is done.`}>
    <${Card} title="What to evaluate">
      <${Ticks} label="Tasks" hint="Each is a bank." choices=${offered.map(({ name }) => name)} chosen=${values.tasks} onChange=${choose} />
      ${chosen.length > 0 && html`<${Ticks} label="Lower is better on" choices=${chosen.map(({ name }) => name)} chosen=${values.lower} onChange=${(lower) => set("lower", lower)} />`}
      <div class="fields">
        <${Field} label="Model" required hint="Any name that you will recognise." ...${bind("model")} />
        <${Field} label="Baseline" hint="A second model, if you want the difference." ...${bind("baseline")} />
        ${!baseline && html`<${Field} label="Reference" options=${[["", "None"], ...references]} hint="An earlier model with a full run on every task, or last-pass for a nightly series." ...${bind("reference")} value=${reference ?? ""} />`}
        <${Name} ...${bind("name")} />
      </div>
    <//>
    <${Card} title="When to stop">
      <div class="fields roomy">
        <${Field} label="Gate" options=${GATES} hint="Stop once the model is shown to pass or fail." ...${bind("gate")} />
        ${gate === "margin" && html`<${Field} label="Margin" type="number" min="0" required hint="How much worse than the reference or the baseline still passes, ${onTheScale}." ...${bind("margin")} />`}
        ${isASeries && html`<${SeriesFields} fields=${fields} />`}
        ${gate && gate !== "margin" && html`<${Field} label="Threshold" type="number" required hint=${baseline ? "For the model's score less the baseline's." : `A score ${onTheScale}.`} ...${bind("threshold")} />`}
      </div>
      <div class="fields">
        <${Field} label="Width" type="number" min="0" hint="Of the overall score's interval, ${onTheScale}." ...${bind("width")} value=${width} />
        <${Budget} ...${bind("budget")} />
      </div>
      <${Notes} notes=${gate && ![width, values.budget].every(isBlank) ? ["A width or a budget may end the run before there is a verdict."] : []} />
    <//>
  <//>`;
}

function RaceForm({ banks }) {
  const fields = useFields({ bank: usualBank(banks).name });
  const [values, bind, set] = fields;
  const { name: bank, scale } = usualBank(banks, values.bank);
  const tolerance = values.tolerance ?? String(+((scale[1] - scale[0]) / 100).toPrecision(12));
  const body = () => ({ bank, models: namesIn(values.models, "\n"), tolerance: numberIn(tolerance), lower_is_better: values.lower, ...onABank(values) });
  return html`<${Form} kind="race" fields=${fields} body=${body}>
    <${Card}>
      <${Field} label="Models" lines="5" required hint="One on each line. They may be checkpoints or prompts too." ...${bind("models")} />
      <div class="fields">
        <${Field} label="Bank" options=${banks.map(({ name }) => name)} value=${bank} onInput=${(event) => (set("tolerance", undefined), set("bank", event.target.value))} />
        <${Field} label="Tolerance" type="number" min="0" required hint="A gap too small to matter, on ${scale[0]} to ${scale[1]}." ...${bind("tolerance")} value=${tolerance} />
        <${Budget} ...${bind("budget")} />
        <${Name} ...${bind("name")} />
      </div>
      <${Tick} checked=${values.lower} onTick=${(ticked) => set("lower", ticked)}>The lowest score wins<//>
    <//>
  <//>`;
}

export const NewSuite = () =>
  html`<${Heading} title="New suite" lead="Tick the tasks and name a model: a suite gives one overall score, and one for each task." />
    <${ReadyBanks} view=${(banks, fitting) => html`<${SuiteForm} banks=${banks} fitting=${fitting} />`} />`;

export const NewRace = () =>
  html`<${Heading} title="New race" lead="List the models: a race drops each one as soon as it is shown not to win." />
    <${ReadyBanks} view=${(banks) => html`<${RaceForm} banks=${banks} />`} />`;
