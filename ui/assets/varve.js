// What pages cannot do by themselves: dialogs, menus, the ref picker, loading a diff in place, and uploads.
// Text from users is only ever set as text.

const UPLOADS_AT_ONCE = 4;
const UPLOADS_LISTED = 50;
const REFRESH_MS = 3000;
const TYPING_MS = 120;
const YEAR_SECONDS = 365 * 24 * 60 * 60;

/**
 * @template {Element} T
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T[]}
 */
function all(root, selector, kind) {
  return [...root.querySelectorAll(selector)].flatMap((found) => (found instanceof kind ? [found] : []));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} text
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** With this header, a refusal comes as JSON. */
const FROM_SCRIPT = { "x-csrf-token": document.body.dataset.csrf ?? "" };

/**
 * @param {string} body
 * @returns {string}
 */
function reasonIn(body) {
  try {
    const { message, advice } = JSON.parse(body);
    return `${message}. ${advice}`;
  } catch {
    return "The server did not answer. Try again.";
  }
}

/**
 * The content of another of our pages, which the server has escaped.
 * @param {string} page
 * @returns {Document}
 */
function contentOf(page) {
  return new DOMParser().parseFromString(page.slice(page.indexOf("<main")), "text/html");
}

/** @param {HTMLElement} button It may bring the value of its row, for the dialog to show and to send. */
function openDialog(button) {
  const dialog = document.getElementById(button.dataset.open ?? "");
  if (!(dialog instanceof HTMLDialogElement)) return;
  const { name, value = "" } = button.dataset;
  if (name) {
    for (const field of all(dialog, `[name="${name}"]`, HTMLInputElement)) field.value = value;
    for (const shown of all(dialog, "[data-shown]", HTMLElement)) shown.textContent = decodeURIComponent(value);
  }
  dialog.showModal();
}

/** @param {HTMLElement} button */
async function copy(button) {
  const code = button.previousElementSibling;
  if (!code) return;
  // The clipboard is only for pages on HTTPS, or on this machine.
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(code.textContent ?? "");
  } else {
    getSelection()?.selectAllChildren(code);
    document.execCommand("copy");
  }
  button.classList.add("is-copied");
  setTimeout(() => button.classList.remove("is-copied"), 1200);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  document.cookie = `varve_theme=${dataset.theme}; Path=/ui; Max-Age=${YEAR_SECONDS}; SameSite=Lax`;
}

/** @param {EventTarget | null} keep */
function closeMenus(keep) {
  for (const menu of all(document, ".menu[open]", HTMLDetailsElement)) {
    menu.open = keep instanceof Node && menu.contains(keep);
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  closeMenus(button?.dataset.open ? null : target);
  if (button?.dataset.open) openDialog(button);
  if (button?.hasAttribute("data-close")) button.closest("dialog")?.close();
  if (button?.hasAttribute("data-copy")) copy(button);
  if (button?.hasAttribute("data-theme-switch")) switchTheme();
});

document.addEventListener("focusin", ({ target }) => closeMenus(target));

document.addEventListener("keydown", (event) => {
  const [menu] = all(document, ".menu[open]", HTMLDetailsElement);
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (menu && event.key === "Escape") {
    menu.open = false;
    menu.querySelector("summary")?.focus();
  } else if (menu && ["ArrowDown", "ArrowUp"].includes(event.key)) {
    const stops = all(menu, ".popup :is(a, button, input:not([type=hidden]))", HTMLElement);
    const at = stops.findIndex((stop) => stop === document.activeElement);
    stops.at(event.key === "ArrowDown" ? (at + 1) % stops.length : Math.max(at, 0) - 1)?.focus();
    event.preventDefault();
  } else if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    const [search] = all(document, "input[type=search]", HTMLInputElement);
    if (search) event.preventDefault();
    search?.focus();
  }
});

// A change may wait for its hooks, and must not be sent twice meanwhile.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => all(document, "form", HTMLFormElement).forEach((form) => (form.ariaBusy = null)));

/**
 * Offers the refs that start with what is typed.
 * @param {HTMLInputElement} field
 * @param {(found: {branches: string[], tags: string[]}) => void} show
 * @returns {() => Promise<void>}
 */
function suggestRefs(field, show) {
  let [latest, timer] = [0, 0];
  const load = async () => {
    const mine = ++latest;
    const url = `${document.body.dataset.refs}?${new URLSearchParams({ prefix: field.value })}`;
    const answer = await fetch(url, { headers: FROM_SCRIPT });
    const found = answer.ok ? await answer.json() : { branches: [], tags: [] };
    if (mine === latest) show(found);
  };
  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(load, TYPING_MS);
  });
  return load;
}

for (const field of all(document, "[data-suggest]", HTMLInputElement)) {
  const load = suggestRefs(field, ({ branches, tags }) => {
    field.list?.replaceChildren(...[...branches, ...tags].map((name) => new Option("", name)));
  });
  field.addEventListener("focus", load, { once: true });
}

for (const picker of all(document, ".picker", HTMLDetailsElement)) {
  const [field] = all(picker, "input:not([type=hidden])", HTMLInputElement);
  const [choices] = all(picker, "[data-choices]", HTMLElement);
  const form = field?.form;
  if (!field || !form || !choices) continue;
  /** @param {string} name */
  const link = (name) => {
    const url = new URL(form.action);
    for (const kept of all(form, "input", HTMLInputElement)) url.searchParams.set(kept.name, kept === field ? name : kept.value);
    return Object.assign(element("a", name), { href: url.href });
  };
  /** @type {(title: string, names: string[]) => HTMLElement[]} */
  const section = (title, names) => (names.length ? [element("p", title), ...names.map(link)] : []);
  const load = suggestRefs(field, ({ branches, tags }) => {
    const found = [...section("Branches", branches), ...section("Tags", tags)];
    choices.replaceChildren(...(found.length ? found : [element("p", "Press Enter to go to this ref")]));
  });
  picker.addEventListener("toggle", () => {
    if (!picker.open) return;
    field.focus();
    load();
  });
}

for (const change of all(document, "[data-load]", HTMLDetailsElement)) {
  const load = async () => {
    const answer = await fetch(change.dataset.load ?? "", { headers: FROM_SCRIPT });
    const body = await answer.text();
    const part = answer.ok && contentOf(body).querySelector("[data-part]");
    change.querySelector("[data-loaded]")?.replaceChildren(part || Object.assign(element("p", reasonIn(body)), { className: "note" }));
  };
  change.addEventListener("toggle", load, { once: true });
}

/** @typedef {{path: string, file: File, failure?: string}} Chosen */

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Chosen[]>}
 */
async function filesIn(entry) {
  if (entry.isFile) {
    /** @type {File} */
    const file = await new Promise((resolve, reject) => /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const [reader, found] = [/** @type {FileSystemDirectoryEntry} */ (entry).createReader(), /** @type {Chosen[]} */ ([])];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return found;
    for (const chosen of (await Promise.all(some.map(filesIn))).flat()) found.push(chosen);
  }
}

/**
 * Resolves to the reason for a failure, or to nothing.
 * @param {string} url
 * @param {File} file
 * @param {boolean} replaces
 * @param {(bytes: number) => void} onProgress
 * @returns {Promise<string | undefined>}
 */
function put(url, file, replaces, onProgress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("PUT", url);
    request.setRequestHeader("x-csrf-token", FROM_SCRIPT["x-csrf-token"]);
    if (!replaces) request.setRequestHeader("if-none-match", "*");
    request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    request.onloadend = () => resolve(request.status === 201 ? undefined : reasonIn(request.responseText));
    request.send(file);
  });
}

/** @param {HTMLFormElement} form */
function prepareUploads(form) {
  const [dialog, list, bar] = [form.closest("dialog"), form.querySelector("ul"), form.querySelector("progress")];
  const [submit] = all(form, ".primary", HTMLButtonElement);
  const [folderField, replaceField] = all(form, "[name=folder], [name=replace]", HTMLInputElement);
  if (!dialog || !list || !bar || !submit || !folderField || !replaceField) return;
  /** @type {Chosen[]} */
  let waiting = [];
  let hasStored = false;

  /** @param {Chosen[]} more */
  const add = (more) => {
    waiting = [...new Map([...waiting, ...more].map((chosen) => [chosen.path, chosen])).values()];
    const items = waiting.slice(0, UPLOADS_LISTED).map(({ path, failure }) => {
      const item = element("li", path);
      if (failure) item.append(Object.assign(element("span", failure), { role: "alert" }));
      return item;
    });
    const rest = waiting.length - items.length;
    list.replaceChildren(...items, ...(rest ? [element("li", `and ${rest} more`)] : []));
    submit.disabled = !waiting.length;
  };
  for (const field of all(form, "[type=file]", HTMLInputElement)) {
    field.addEventListener("change", () => {
      add([...(field.files ?? [])].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
      field.value = "";
    });
  }
  document.addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", async (event) => {
    const entries = [...(event.dataTransfer?.items ?? [])].flatMap((item) => item.webkitGetAsEntry() ?? []);
    if (!entries.length) return;
    event.preventDefault();
    if (!dialog.open) dialog.showModal();
    add((await Promise.all(entries.map(filesIn))).flat());
  });
  addEventListener("beforeunload", (event) => form.ariaBusy && event.preventDefault());
  dialog.addEventListener("close", () => hasStored && !form.ariaBusy && location.reload());

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    const folder = folderField.value.replace(/^\//, "").replace(/[^/]$/, "$&/");
    const [queue, replaces] = [[...waiting], replaceField.checked];
    /** @type {Set<Chosen>} */
    const stored = new Set();
    form.ariaBusy = "true";
    Object.assign(bar, { hidden: false, max: queue.reduce((bytes, { file }) => bytes + file.size, 1), value: 0 });
    const work = async () => {
      for (let next = queue.shift(); next; next = queue.shift()) {
        let sent = 0;
        const url = `${form.dataset.upload}&path=${encodeURIComponent(folder + next.path)}`;
        next.failure = await put(url, next.file, replaces, (bytes) => {
          bar.value += bytes - sent;
          sent = bytes;
        });
        if (!next.failure) stored.add(next);
      }
    };
    await Promise.all(Array.from({ length: UPLOADS_AT_ONCE }, work));
    [form.ariaBusy, bar.hidden, hasStored] = [null, true, hasStored || stored.size > 0];
    waiting = waiting.filter((chosen) => !stored.has(chosen));
    if (waiting.length) add([]);
    else location.assign(`${form.dataset.then}&path=${encodeURIComponent(folder)}`);
  });
}

all(document, "[data-upload]", HTMLFormElement).forEach(prepareUploads);

// A refusal is then shown in its dialog alone.
for (const dialog of all(document, "[data-reopen]", HTMLDialogElement)) {
  document.querySelector("main > [role=alert]")?.remove();
  dialog.showModal();
}

// Reloading the answer to a form must not send the form again.
history.replaceState(null, "");
document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

// Only what is marked is replaced, so that focus and open dialogs stay.
if (document.querySelector("[data-refresh]")) {
  const timer = setInterval(async () => {
    const old = document.querySelector("[data-refresh]");
    if (!old) return clearInterval(timer);
    if (document.hidden || old.contains(document.activeElement)) return;
    const answer = await fetch(location.href, { headers: FROM_SCRIPT }).catch(() => null);
    const fresh = answer?.ok && contentOf(await answer.text()).getElementById(old.id);
    if (fresh) old.replaceWith(fresh);
    // Figures that can no longer be had must not pass for current ones.
    else if (answer) location.reload();
    else old.classList.add("is-stale");
  }, REFRESH_MS);
}
