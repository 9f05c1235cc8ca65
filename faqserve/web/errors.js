// The server names the causes of errors for programs and terminals. These rules reword them for a form.

import { nameOf } from "./settings.js";

const PLACE = /^(?:(?:body|query|options)\.)?(?:(?:suite|race)\.)?([a-z_]+)(?:\.[^:]*)?: (?=[A-Z]|must )/;
const RULES = [
  [/^Field required/, "is needed"],
  [/^(?:Input|String|List|Value) should (be|have|match)/, "must $1"],
  [/a valid integer.*/, "a whole number"],
  [/a valid number.*/, "a number"],
  [/a valid dictionary.*/, "a JSON object"],
  [/ after validation/, ""],
];
// Text in quotes is the user's own, and stays as it is.
const NAMES = /(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|--(scale|layout|(?:(?:model|question|score)-)?column)\b(?: LOW HIGH)?|\b(max_(?:tokens_total|cost|levels|drift)|task_width|failure_score|threshold_error|cost_per_call|stage_costs|target_error|best_of|lower_is_better)\b/g;

function reworded(cause) {
  const place = PLACE.exec(cause);
  if (!place) return cause;
  const rest = cause.slice(place[0].length);
  const rule = RULES.reduce((text, [from, to]) => text.replace(from, to), rest);
  return /^[a-z]/.test(rule) ? `${nameOf(place[1])} ${rule}` : `${nameOf(place[1])}: ${rule}`;
}

export function inPlainWords(detail) {
  const text = detail
    .split("; ")
    .map(reworded)
    .join("; ")
    .replace(NAMES, (whole, flag, setting) => (flag || setting ? `“${nameOf(flag ?? setting)}”` : whole))
    .replace(/(^|; |: )level must/g, "$1confidence must")
    .replace("start a new series: give a runner --new-series, or give series=True and no reference", "tick “Start a new series”");
  // A message may open with the name of a file.
  const opened = text.replace(/^[a-z](?=[a-z]* [^:.]*(?:$|[:.] |\.\d))/, (letter) => letter.toUpperCase());
  return /[.?!]$/.test(opened) ? opened : `${opened}.`;
}
