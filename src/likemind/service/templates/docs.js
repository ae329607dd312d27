const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();
const swagger = SwaggerUIBundle({
  url: new URL("openapi.json", location).href,
  dom_id: "#swagger",
  defaultModelsExpandDepth: -1, // each route shows its own schemas
  tryItOutEnabled: true,
  onComplete: () => sessionStorage.token && swagger.preauthorizeApiKey("admin", sessionStorage.token),
});
