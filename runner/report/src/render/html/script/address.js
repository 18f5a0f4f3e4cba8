// The address holds the view: filters, theme and open trials. So it can be reloaded and shared.

/** @typedef {Record<string, string[]>} ViewChanges */

export const view = () => new URLSearchParams(location.hash.slice(1));

/** The address of this view, with these keys replaced. */
export function addressWith(/** @type {ViewChanges} */ changes) {
  const keys = view();
  for (const [key, values] of Object.entries(changes)) {
    keys.delete(key);
    for (const value of values.filter(Boolean)) keys.append(key, value);
  }
  return location.href.split("#")[0] + (keys.size ? `#${keys}` : "");
}

/** Changes the view, with no step for Back to undo. */
export const amend = (/** @type {ViewChanges} */ changes) => history.replaceState(history.state, "", addressWith(changes));

/** Opens trials, as a step that Back undoes. The state counts the steps since the overview. */
export function visit(/** @type {string[]} */ ids) {
  const steps = view().has("trial") ? history.state?.steps : 0;
  history.pushState(steps === undefined ? null : { steps: steps + 1 }, "", addressWith({ trial: ids }));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Returns to the overview, and leaves no steps behind that would do nothing. */
export function leave() {
  if (history.state?.steps) return history.go(-history.state.steps);
  amend({ trial: [] });
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * Makes a link open a trial.
 * @param {HTMLAnchorElement} link
 * @param {string} id
 */
export function linked(link, id) {
  link.href = `#${new URLSearchParams({ trial: id })}`;
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit([id]);
  });
  return link;
}
