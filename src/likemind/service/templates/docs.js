const swagger = SwaggerUIBundle({
  url: new URL("openapi.json", location).href,
  dom_id: "#swagger",
  tryItOutEnabled: true,
  onComplete: () => sessionStorage.token && swagger.preauthorizeApiKey("admin", sessionStorage.token),
});
