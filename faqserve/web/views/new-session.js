import { html } from "../vendor/htm-preact.js";
import { path, post, schemaOf } from "../api.js";
import { bar } from "../format.js";
import { Field, isBlank, isNumber, numberIn, Tick, typeOf } from "../forms.js";
import { useAction, useFields, useLoader } from "../hooks.js";
import { goTo } from "../navigation.js";
import { AT_MOST_TAG } from "../settings.js";
import { Aside, Card, Heading, Loaded, Notes, Problem } from "../ui.js";
import { ReadyBanks, useHasGroups, useKnownModels, usualBank, usualWidth } from "./banks.js";
import { PlanEstimate, usePlan } from "./planner.js";

const ON_THE_SCALE = ["width", "threshold"];

// The session may be fed through pipes, where nothing renews a lease. Every command offered for it reclaims.
const LONGEST_LEASE = 366 * 86400;

export const tagsIn = (text = "") => text.split(",").map((tag) => tag.trim()).filter(Boolean);

function requestBody({ tags, atMost, ...values }, settings) {
  const given = Object.entries(values).filter(([name, value]) => !isBlank(value) && (name === "model" || String(value).trim()));
  const typed = ([name, value]) => [name, isNumber(settings[name]) ? Number(value) : typeof value === "string" && name !== "parent" ? value.trim() || value : value];
  const body = Object.fromEntries(given.map(typed));
  if (body.baseline === body.model) throw new Error("The baseline is the model itself. Name the other model, or leave the baseline empty.");
  return { lease_seconds: LONGEST_LEASE, ...body, tags: [...tagsIn(tags), ...(atMost && body.threshold != null ? [AT_MOST_TAG] : [])] };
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

function Form({ banks, chosen, settings }) {
  const chosenFromLists = Object.entries(settings).filter(([, schema]) => Object.keys(schema["x-choices"] ?? {}).length);
  const defaults = Object.fromEntries(chosenFromLists.map(([name, schema]) => [name, String(schema.default)]));
  const [typed, bind, set] = useFields({ ...defaults, bank: usualBank(banks, chosen).name });
  const bank = banks.find(({ name }) => name === typed.bank);
  const hasGroups = useHasGroups(bank.name, bank.ready_version);
  // A width is only suggested while nothing else says when to stop, since it could end a gate undecided.
  const isSuggested = typed.width === undefined && isBlank(typed.threshold) && isBlank(typed.budget);
  const values = { ...typed, ...(isSuggested && { width: usualWidth(bank) }), ...(!hasGroups && { average: "weighted" }) };
  function chooseBank({ target }) {
    const next = banks.find(({ name }) => name === target.value);
    for (const name of ["parent", ...(String(next.scale) === String(bank.scale) ? [] : ON_THE_SCALE)]) set(name, undefined);
    set("bank", next.name);
  }
  const [width, budget, isGate] = [numberIn(values.width), numberIn(values.budget), !isBlank(values.threshold)];
  const plan = usePlan({ name: bank.name, version: bank.ready_version }, { width, budget, level: Number(values.level), sampled: Boolean(values.sampled), paired: Boolean(values.baseline?.trim()) });
  const parents = useKnownModels(bank.name, bank.ready_version);
  const start = useAction(async () => goTo(path`#/sessions/${(await post("sessions", requestBody(values, settings))).id}`));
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
  const unplanned = [values.parent?.trim() && "the parent", values.average === "macro" && "the macro average", isGate && "the threshold", cap && `the ${cap}`].filter(Boolean);
  return html`<form class="stack" onSubmit=${start.run}>
    <${Card} title="What to evaluate">
      <div class="fields">
        <${Field} label="Bank" options=${banks.map(({ name }) => name)} value=${bank.name} onInput=${chooseBank} />
        <${Field} label="Model" required hint="Any name that you will recognise." ...${bind("model")} />
        <${Field} label="Parent" list="parents" hint="A close relative, if there is one. It saves many labels." ...${bind("parent")} />
        <${Field} label="Tags" hint="With commas between them." ...${bind("tags")} />
      </div>
      <datalist id="parents">${parents.map((name) => html`<option value=${name}></option>`)}</datalist>
    <//>
    <${Card} title="When to stop">
      <div class="fields">${section("stop")}</div>
      ${isGate && html`<${Tick} checked=${values.atMost} onTick=${(ticked) => set("atMost", ticked)}>Lower is better, so a score under the bar passes<//>`}
      <${Notes} notes=${isGate && earlyEnd ? [`The ${earlyEnd} may end the run before there is a verdict. Leave it empty to go on until there is one.`] : []} />
      <${PlanEstimate} from=${plan} otherwise=${otherwise} />
      ${plan.data?.plan && unplanned.length > 0 && html`<${Aside}>${`This plan does not allow for ${new Intl.ListFormat("en-GB", { type: "disjunction" }).format(unplanned)}.`}<//>`}
    <//>
    <details class="card">
      <summary>More settings</summary>
      <div class="fields">
        ${section("more")}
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
  const view = (banks) => html`<${Loaded} from=${schema} view=${({ properties }) => html`<${Form} banks=${banks} chosen=${query.bank} settings=${properties} />`} />`;
  return html`<${Heading} title="New session" lead="Name a model and say how precise its score must be: the form shows what that will cost." />
    <${ReadyBanks} view=${view} />`;
}
