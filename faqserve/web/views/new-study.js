// The forms that start a suite or a race.

import { html } from "../vendor/htm-preact.js";
import { path, post } from "../api.js";
import { Field, isBlank, numberIn, Tick, Ticks } from "../forms.js";
import { useAction, useFields } from "../hooks.js";
import { goTo } from "../navigation.js";
import { Card, Heading, Problem } from "../ui.js";
import { isPublic, ReadyBanks, usualBank, usualWidth } from "./banks.js";

function Form({ kind, body, children }) {
  const start = useAction(async () => goTo(path`#/studies/${(await post("studies", { kind, ...body() })).id}`));
  return html`<form class="stack" onSubmit=${start.run}>
    <${Card}>${children}<//>
    <${Problem} error=${start.error} />
    <div class="bar">
      <button class="primary" disabled=${start.busy}>Start the ${kind}</button>
      <span class="muted small">The next page gives the lines that connect your grader.</span>
    </div>
  </form>`;
}

const Budget = (control) => html`<${Field} label="Budget" type="number" step="1" min="1" hint="The most questions in all." ...${control} />`;

function SuiteForm({ banks }) {
  const [values, bind, set] = useFields({ tasks: [] });
  const scaleOf = (tasks) => {
    const scales = banks.filter(({ name }) => tasks.includes(name)).map(({ scale }) => scale);
    return new Set(scales.map(String)).size === 1 ? scales[0] : [0, 1];
  };
  const scale = scaleOf(values.tasks);
  const width = values.width ?? (isBlank(values.budget) ? usualWidth({ scale }) : "");
  function choose(tasks) {
    if (String(scaleOf(tasks)) !== String(scale)) set("width", undefined);
    set("tasks", tasks);
  }
  function body() {
    const [model, baseline] = [values.model.trim(), values.baseline?.trim() || undefined];
    if (!values.tasks.length) throw new Error("Tick at least one task.");
    if (baseline === model) throw new Error("The baseline is the model itself. Name the other model, or leave the baseline empty.");
    return { model, baseline, tasks: Object.fromEntries(values.tasks.map((bank) => [bank, { bank }])), width: numberIn(width), budget: numberIn(values.budget) };
  }
  return html`<${Form} kind="suite" body=${body}>
    <${Ticks} label="Tasks" hint="Each is a bank." choices=${banks.filter((bank) => !isPublic(bank)).map(({ name }) => name)} chosen=${values.tasks} onChange=${choose} />
    <div class="fields">
      <${Field} label="Model" required hint="Any name that you will recognise." ...${bind("model")} />
      <${Field} label="Baseline" hint="A second model, if you want the difference." ...${bind("baseline")} />
      <${Field} label="Width" type="number" min="0" hint="Of the overall score's interval, on ${scale[0]} to ${scale[1]}." ...${bind("width")} value=${width} />
      <${Budget} ...${bind("budget")} />
    </div>
  <//>`;
}

function RaceForm({ banks }) {
  const [values, bind, set] = useFields({ bank: usualBank(banks).name });
  const { scale } = banks.find(({ name }) => name === values.bank);
  const tolerance = values.tolerance ?? String(+((scale[1] - scale[0]) / 100).toPrecision(12));
  const body = () => ({
    bank: values.bank,
    models: values.models.split("\n").map((name) => name.trim()).filter(Boolean),
    tolerance: numberIn(tolerance),
    budget: numberIn(values.budget),
    lower_is_better: values.lower,
  });
  return html`<${Form} kind="race" body=${body}>
    <${Field} label="Models" lines="5" required hint="One on each line. They may be checkpoints or prompts too." ...${bind("models")} />
    <div class="fields">
      <${Field} label="Bank" options=${banks.map(({ name }) => name)} value=${values.bank} onInput=${(event) => (set("tolerance", undefined), set("bank", event.target.value))} />
      <${Field} label="Tolerance" type="number" min="0" required hint="A gap too small to matter, on ${scale[0]} to ${scale[1]}." ...${bind("tolerance")} value=${tolerance} />
      <${Budget} ...${bind("budget")} />
    </div>
    <${Tick} checked=${values.lower} onTick=${(ticked) => set("lower", ticked)}>The lowest score wins<//>
  <//>`;
}

export const NewSuite = () =>
  html`<${Heading} title="New suite" lead="Tick the tasks and name a model: a suite gives one overall score, and one for each task." />
    <${ReadyBanks} view=${(banks) => html`<${SuiteForm} banks=${banks} />`} />`;

export const NewRace = () =>
  html`<${Heading} title="New race" lead="List the models: a race drops each one as soon as it is shown not to win." />
    <${ReadyBanks} view=${(banks) => html`<${RaceForm} banks=${banks} />`} />`;
