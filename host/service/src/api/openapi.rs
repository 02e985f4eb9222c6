//! The routes as an OpenAPI 3.1 document.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::route::{Access, Content, Route};
use loadcell_client::api::RefusalBody;

/// The name and the JSON type of each parameter that a path may have.
const PATH_PARAMETERS: [(&str, &str); 2] = [("id", "integer"), ("name", "string")];

pub fn document(routes: &[Route]) -> Value {
    let mut schemas = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.full_path()][method_name(route)] = operation(route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "loadcell", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn method_name(route: &Route) -> String {
    route.method.as_str().to_lowercase()
}

fn operation(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let words: Vec<_> = route
        .path
        .split(|character: char| !character.is_alphabetic())
        .filter(|word| !word.is_empty())
        .collect();
    let parameters = [path_parameters(route), query_parameters(route, schemas)].concat();
    let mut operation = json!({
        "operationId": format!("{}_{}", method_name(route), words.join("_")),
        "tags": words[..1],
        "summary": route.summary,
        "description": audience(route.access),
        "parameters": parameters,
        "responses": responses(route, schemas),
    });
    if !matches!(route.body, Content::Nothing) {
        operation["requestBody"] = json!({
            "required": true,
            "description": format!("Up to {}.", route.shown_limit()),
            "content": content(route.body, schemas),
        });
    }
    if route.access == Access::Anyone {
        operation["security"] = json!([]);
    }
    operation
}

fn audience(access: Access) -> &'static str {
    match access {
        Access::Anyone => "Needs no token.",
        Access::Team => "For any team.",
        Access::Admin => "For an admin.",
        Access::Reader => "For the teams that see the benchmark.",
        Access::Owner | Access::Publisher => "For the team whose benchmark it is.",
    }
}

fn parameter(name: &str, location: &str, is_required: bool, schema: &Value) -> Value {
    json!({ "name": name, "in": location, "required": is_required, "schema": schema })
}

fn path_parameters(route: &Route) -> Vec<Value> {
    PATH_PARAMETERS
        .into_iter()
        .filter(|(name, _)| route.path.contains(&format!("{{{name}}}")))
        .map(|(name, json_type)| parameter(name, "path", true, &json!({ "type": json_type })))
        .collect()
}

/// Each property of the query's type is one parameter.
fn query_parameters(route: &Route, schemas: &mut SchemaGenerator) -> Vec<Value> {
    let Some(schema_of) = route.query else {
        return Vec::new();
    };
    let query = schema_of(schemas).to_value();
    let required = query["required"].as_array();
    let mut parameters = Vec::new();
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        let is_required = required.is_some_and(|names| names.contains(&json!(name)));
        parameters.push(parameter(name, "query", is_required, schema));
    }
    parameters
}

fn responses(route: &Route, schemas: &mut SchemaGenerator) -> Value {
    let refusal = Content::json::<RefusalBody>();
    json!({
        route.status.to_string(): { "description": "Done", "content": content(route.reply, schemas) },
        "default": { "description": "Refused", "content": content(refusal, schemas) },
    })
}

fn content(content: Content, schemas: &mut SchemaGenerator) -> Value {
    match content {
        Content::Nothing => json!({}),
        Content::Json(schema) => json!({ "application/json": { "schema": schema(schemas) } }),
        Content::Other(media_type) | Content::File(media_type) => json!({ media_type: {} }),
    }
}
