document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);
const swagger = SwaggerUIBundle({
  url: new URL("openapi.json", location).href,
  dom_id: "#swagger",
  tryItOutEnabled: true,
  onComplete: () => sessionStorage.token && swagger.preauthorizeApiKey("admin", sessionStorage.token),
});
