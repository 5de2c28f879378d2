// Calls to this supernode. The token lives in this tab only, and travels only in a header.

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export class Problem extends Error {
  constructor(code, detail, status = 0) {
    super(detail);
    Object.assign(this, { code, status });
  }
}

const MAX_UPLOAD = 45 * 2 ** 20; // As Base64, it stays within the supernode's limit for a body.

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export async function send(method, path, body) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  } catch {
    throw new Problem("supernode_unreachable", "The supernode does not answer. Is it running?");
  }
  if (response.ok) return response;
  const { code, detail } = await response.json().catch(() => ({}));
  const cause = detail ?? `The supernode answered with HTTP ${response.status}.`;
  const problem = new Problem(code ?? "supernode_error", cause, response.status);
  if (response.status === 401) dispatchEvent(new CustomEvent("refused", { detail: problem }));
  throw problem;
}

export const get = async (path, query) => (await send("GET", withQuery(path, query))).json();
export const post = async (path, body) => (await send("POST", path, body)).json();

/** A file as the upload routes take it. */
export async function upload(file) {
  if (file.size > MAX_UPLOAD) {
    throw new Problem("too_large", `${file.name} is over 45 MiB. Use \`assay predict\` for it.`);
  }
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Problem("unreadable_file", `Cannot read ${file.name}.`));
    reader.readAsDataURL(file);
  });
  return { name: file.name, content: file.size ? url.slice(url.lastIndexOf(",") + 1) : "" };
}
