// Going from page to page: notes that travel along, and the place on a page that Back returns to.

const RESTORE_MS = 3000;
let carried = [];

/** `notes` are shown on the next page, and only there. */
export function goTo(hash, notes = []) {
  carried = notes;
  if (location.hash === hash) dispatchEvent(new Event("hashchange"));
  else location.hash = hash;
}

export const takeNotes = () => carried.splice(0);

export function rememberPlaces() {
  history.scrollRestoration = "manual";
  const remember = () => history.replaceState({ scroll: scrollY }, "");
  for (const event of ["click", "pagehide"]) addEventListener(event, remember, true);
}

/** A page grows as its data comes, so the place may be out of reach at first. Returns what gives up. */
export function returnToPlace() {
  const wanted = history.state?.scroll ?? 0;
  scrollTo(0, wanted);
  const growth = new ResizeObserver(() => scrollTo(0, wanted));
  const giveUp = () => growth.disconnect();
  if (wanted) growth.observe(document.body);
  setTimeout(giveUp, RESTORE_MS);
  for (const event of ["wheel", "keydown", "pointerdown"]) addEventListener(event, giveUp, { once: true });
  return giveUp;
}
