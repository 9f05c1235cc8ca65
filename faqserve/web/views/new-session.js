import { html } from "../vendor/htm-preact.js";
import { path, post, schemaOf } from "../api.js";
import { bar } from "../format.js";
import { Field, isBlank, isNumber, namesIn, numberIn, Tick, typeOf } from "../forms.js";
import { useAction, useFields, useLoader } from "../hooks.js";
import { goTo } from "../navigation.js";
import { AT_MOST_TAG, LONGEST_LEASE, LOWER_TAG } from "../settings.js";
import { Aside, Card, Heading, Loaded, Notes, Problem } from "../ui.js";
import { ReadyBanks, useHasGroups, useKnownModels, usualBank, usualWidth } from "./banks.js";
import { Match } from "./borrowing.js";
import { PlanEstimate, usePlan } from "./planner.js";
import { LAST_PASS, SeriesFields, seriesIn } from "./series-fields.js";

const METHODS = [["", "Adaptive"], ["random", "A plain random sample"], ["paper", "That of the paper"]];
const ON_THE_SCALE = ["width", "threshold", "margin", "max_drift", "failure_score"];

/** `judge=1,10` is a further metric on a scale of its own. */
function metricsIn(text) {
  const declared = namesIn(text, "\n").map((line) => {
    const [, name, low, high] = /^(.*?)(?:\s*=\s*([^,]+),(.+))?$/.exec(line);
    if (name.includes("=") || (low && !(Number(low) < Number(high)))) throw new Error(`Write a further metric as NAME or as NAME=LOW,HIGH, unlike '${line}'.`);
    return [name, low ? { scale: [Number(low), Number(high)] } : {}];
  });
  return declared.length ? Object.fromEntries(declared) : undefined;
}

/** `known` are the names that the server has, which may have spaces at their ends. */
function requestBody({ tags, atMost, subset, metrics, max_drift, isNewSeries, ...values }, settings, known) {
  const given = Object.entries(values).filter(([name, value]) => !isBlank(value) && (name === "model" || String(value).trim()));
  const typed = ([name, value]) => [name, isNumber(settings[name]) ? Number(value) : typeof value === "string" && !known.includes(value) ? value.trim() || value : value];
  const ids = namesIn(subset, "\n");
  const body = { ...Object.fromEntries(given.map(typed)), subset: ids.length ? ids : undefined, metrics: metricsIn(metrics) };
  if (body.baseline === body.model) throw new Error("The baseline is the model itself. Name the other model, or leave the baseline empty.");
  if (body.margin != null) {
    if (body.threshold != null) throw new Error("Give either a threshold or a margin.");
    if (!body.reference === !body.baseline) throw new Error("A margin counts from a reference or from a baseline: name one of the two.");
  }
  const series = body.reference === LAST_PASS && seriesIn({ max_drift, isNewSeries });
  return { lease_seconds: LONGEST_LEASE, ...body, ...series, tags: [...namesIn(tags), ...(atMost ? [body.threshold != null ? AT_MOST_TAG : LOWER_TAG] : [])] };
}

/** The settings whose declaration puts them in this section of the form. */
function Settings({ section, settings, hints, fields: [values, bind, set] }) {
  return Object.entries(settings).map(([name, schema]) => {
    if (schema["x-section"] !== section) return null;
    if (typeOf(schema) === "boolean") return html`<${Tick} key=${name} checked=${values[name]} onTick=${(ticked) => set(name, ticked)}>${schema.description}<//>`;
    const options = Object.entries(schema["x-choices"]);
    const typed = options.length ? { options } : isNumber(schema) ? { type: "number", step: typeOf(schema) === "integer" ? 1 : "any" } : {};
    const label = schema.title[0] + schema.title.slice(1).toLowerCase();
    return html`<${Field} key=${name} label=${label} hint=${hints[name] ?? schema.description} ...${typed} ...${bind(name)} value=${values[name] ?? ""} />`;
  });
}

function Form({ banks, chosen, reference, settings }) {
  const chosenFromLists = Object.entries(settings).filter(([, schema]) => Object.keys(schema["x-choices"] ?? {}).length);
  const defaults = Object.fromEntries(chosenFromLists.map(([name, schema]) => [name, String(schema.default)]));
  const [typed, bind, set] = useFields({ ...defaults, reference, bank: usualBank(banks, chosen).name });
  const bank = usualBank(banks, typed.bank);
  const hasGroups = useHasGroups(bank.name, bank.ready_version);
  // A width is only suggested while nothing else says when to stop, since it could end a gate undecided.
  const isSuggested = typed.width === undefined && [typed.threshold, typed.margin, typed.budget].every(isBlank);
  const values = { ...typed, bank: bank.name, ...(isSuggested && { width: usualWidth(bank) }), ...(!hasGroups && { average: "weighted" }) };
  function chooseBank({ target }) {
    const next = banks.find(({ name }) => name === target.value);
    for (const name of ["parent", "reference", "subset", ...(String(next.scale) === String(bank.scale) ? [] : ON_THE_SCALE)]) set(name, undefined);
    set("bank", next.name);
  }
  const [width, budget, isGate] = [numberIn(values.width), numberIn(values.budget), !isBlank(values.threshold) || !isBlank(values.margin)];
  const plan = usePlan({ name: bank.name, version: bank.ready_version }, { width, budget, level: Number(values.level), sampled: Boolean(values.sampled), paired: Boolean(values.baseline?.trim()) });
  const parents = useKnownModels(bank.name, bank.ready_version);
  const start = useAction(async () => goTo(path`#/sessions/${(await post("sessions", requestBody(values, settings, parents))).id}`));
  const [low, high] = bank.scale;
  const usual = Number(usualWidth(bank));
  const hints = {
    width: `Stop once the interval is no wider than this. Scores run from ${low} to ${high}, and ${usual} is about ±${bar(usual / 2, bank.scale)}.`,
    level: "How often the interval holds the true score.",
    budget: "Stop after this many questions.",
    threshold: `Stop once the ${values.baseline ? "difference" : "score"} is shown to lie above or below this.`,
  };
  const { average, ...withoutAverage } = settings;
  const section = (name) => html`<${Settings} section=${name} settings=${hasGroups ? settings : withoutAverage} hints=${hints} fields=${[values, bind, set]} />`;
  const cap = !isBlank(values.max_cost) ? "cost cap" : !isBlank(values.max_tokens_total) ? "token cap" : null;
  const earlyEnd = width != null ? "width" : budget != null ? "budget" : cap;
  const otherwise = isGate
    ? "The run goes on until there is a verdict. The nearer the score is to the threshold, the more that takes, up to a full run."
    : cap
      ? `The run goes on until it reaches the ${cap}${values.sampled ? "" : ", or has asked every question"}.`
      : "With no width, budget or threshold, this is a full run.";
  const unplanned = [bank.donor && "the borrowed history", values.parent?.trim() && "the parent", values.average === "macro" && "the macro average", isGate && "the threshold", values.subset?.trim() && "the choice of questions", values.method && "the method", !isBlank(values.waves) && "the waves", cap && `the ${cap}`].filter(Boolean);
  return html`<form class="stack" onSubmit=${start.run}>
    <${Card} title="What to evaluate">
      <div class="fields">
        <${Field} label="Bank" options=${banks.map(({ name }) => name)} value=${bank.name} onInput=${chooseBank} />
        <${Field} label="Model" required hint="Any name that you will recognise." ...${bind("model")} />
        <${Field} label="Parent" list="parents" hint="A close relative, if there is one. It saves calls, and is not compared with." ...${bind("parent")} />
        <${Field} label="Tags" hint="With commas between them." ...${bind("tags")} />
      </div>
      <datalist id="parents">${parents.map((name) => html`<option value=${name}></option>`)}</datalist>
      <${Match} bank=${bank} />
    <//>
    <${Card} title="When to stop">
      <div class="fields">
        ${section("stop")}
        <${Field} label="Reference" list="parents" hint="An earlier model or session that this one should match, or last-pass for a nightly series." ...${bind("reference")} />
        <${Field} label="Margin" type="number" min="0" hint="Pass if the model is at most this much worse than that, or than a second model." ...${bind("margin")} />
        ${values.reference?.trim() === LAST_PASS && html`<${SeriesFields} fields=${[values, bind, set]} />`}
      </div>
      <${Tick} checked=${values.atMost} onTick=${(ticked) => set("atMost", ticked)}>Lower is better${isGate && ", so a score under the bar passes"}<//>
      <${Notes} notes=${isGate && earlyEnd ? [`The ${earlyEnd} may end the run before there is a verdict. Leave it empty to go on until there is one.`] : []} />
      <${PlanEstimate} from=${plan} otherwise=${otherwise} />
      ${plan.data?.plan && unplanned.length > 0 && html`<${Aside}>${`This plan does not allow for ${new Intl.ListFormat("en-GB", { type: "disjunction" }).format(unplanned)}.`}<//>`}
    <//>
    <details class="card">
      <summary>More settings</summary>
      <div class="fields">
        ${section("more")}
        <${Field} label="A failed call scores" type="number" hint="Left empty, its question is asked again." ...${bind("failure_score")} />
        <${Field} label="Method" options=${METHODS} hint="The other two are for comparison." ...${bind("method")} />
        <${Field} label="Seed" type="number" step="1" min="0" hint="The same one draws the same questions." ...${bind("seed")} />
        <${Field} label="Further metrics" lines="2" hint="One on each line, as NAME or NAME=LOW,HIGH." ...${bind("metrics")} />
        <${Field} label="Only these questions" lines="2" hint="Their ids, one on each line." ...${bind("subset")} />
        <${Tick} checked=${values.add_to_history} onTick=${(ticked) => set("add_to_history", ticked)}>Add the scores to the bank's history<//>
      </div>
    </details>
    <${Problem} error=${start.error} />
    <div class="bar">
      <button class="primary" disabled=${start.busy}>Start session</button>
      <span class="muted small">The next page gives the command that connects your harness.</span>
    </div>
  </form>`;
}

export function NewSession({ query }) {
  const schema = useLoader("settings", () => schemaOf("SessionRequest"));
  const view = (banks) => html`<${Loaded} from=${schema} view=${({ properties }) => html`<${Form} banks=${banks} chosen=${query.bank} reference=${query.reference} settings=${properties} />`} />`;
  return html`<${Heading} title="New session" lead="Name a model and say how precise its score must be: the form shows what that will cost." />
    <${ReadyBanks} view=${view} />`;
}
