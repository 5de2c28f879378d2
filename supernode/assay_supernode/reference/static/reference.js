// Starts Swagger UI on this supernode's own document. It takes no setting from the address.

// Swagger UI turns Markdown into markup, and cleans that with DOMPurify. No member's text is in it.
window.trustedTypes?.createPolicy("default", { createHTML: (cleaned) => cleaned });

const theme = localStorage.getItem("theme");
const system = matchMedia("(prefers-color-scheme: dark)");
const applyTheme = () => document.documentElement.classList.toggle("dark-mode", theme ? theme === "dark" : system.matches);
system.addEventListener("change", applyTheme);
applyTheme();

// A link inside a button is out of a screen reader's reach. Opening a route still sets the address.
const plainPaths = ({ React }) => ({ components: { DeepLink: ({ text }) => React.createElement("span", null, text) } });

const main = document.querySelector("main");
try {
  const spec = await (await fetch("/openapi.json")).json();
  spec.info.description = spec.info.description.replace(/^URL=.*/m, `URL=${location.origin}`);
  SwaggerUIBundle({
    spec, domNode: main, plugins: [plainPaths],
    deepLinking: true, syntaxHighlight: false, validatorUrl: null, queryConfigEnabled: false,
  });
} catch {
  main.textContent = "The supernode did not send its API document. Reload to try again.";
}
