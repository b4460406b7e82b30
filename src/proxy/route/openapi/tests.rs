use proptest::prelude::*;

use super::*;

/// Each operation as its name and its patterns.
fn routes(text: &str) -> Vec<String> {
    assert!(is_document(text));
    parse(text)
        .unwrap()
        .operations
        .iter()
        .map(|each| format!("{} = {}", each.name, each.paths.join(" ")))
        .collect()
}

#[test]
fn base_paths_come_from_the_nearest_servers() {
    let document = "
openapi: 3.0.3
servers:
  - url: '{scheme}://{host}:{port}/shop/{version}/'
    variables: {scheme: {default: https}, port: {default: 443}, version: {default: v2, enum: [v1, v2]}}
paths:
  /a: {get: {responses: {200: {description: ok}}}, parameters: [], x-owner: me}
  /b:
    servers: [{url: /inner}]
    put:
    post: {servers: [{url: 'example.com'}]}
  x-note: text
  /c: []
  /d: {trace: [], servers: [{url: /, variables: []}], x-most: .inf}
components: []
";
    let expected = [
        "GET /shop/v2/a = /shop/v2/a /shop/v1/a",
        "PUT /inner/b = /inner/b",
        "POST /b = /b",
        "TRACE /d = /d",
    ];
    assert_eq!(routes(document), expected);
    assert_eq!(
        routes(r#"{"basePath": "/api/", "paths": {"/": {"get": {}}}, "swagger": "2.0"}"#),
        ["GET /api/ = /api/ /api"]
    );
}

#[test]
fn parameters_are_read_as_generators_write_them() {
    for (path, pattern) in [
        ("/calls/{Sid}.json", "/calls/{Sid}.json"),
        ("/files/{name}.{type}", "/files/{name}"),
        ("/v1/{name=shelves/*/books/*}:move", "/v1/shelves/{id}/books/{id}:move"),
        ("/any/{proxy+}", "/any/{*proxy}"),
        ("/users/{user-id:[0-9]+}", "/users/{userid}"),
        ("/café menu", "/caf%C3%A9%20menu"),
        ("/tags#keys", "/tags"),
        ("/search{?q}", "/search"),
    ] {
        let api = parse(&format!("swagger: 2.0\npaths:\n  '{path}':\n    get: {{}}")).unwrap();
        assert_eq!(api.operations[0].paths, [pattern]);
    }
}

#[test]
fn what_cannot_be_used_is_named_and_the_rest_stays() {
    let document = "
openapi: 3.1.0
paths:
  /u/{id}: &shared {get: {}}
  /u/{name}: *shared
  /u/{id}#again: *shared
  /far: {$ref: 'other.yaml'}
  /round: {$ref: '#/paths/~1round'}
  /near: {$ref: '#/components/pathItems/Near'}
components: {pathItems: {Near: {delete: {}}}}
";
    assert_eq!(routes(document), ["GET /u/{id} = /u/{id}", "DELETE /near = /near"]);
    let skipped = parse(document).unwrap().skipped;
    let names: Vec<&str> = skipped.iter().filter_map(|sentence| sentence.split('"').nth(1)).collect();
    assert_eq!(names, ["GET /u/{name}", "GET /u/{id}#again", "/far", "/round"]);
}

#[test]
fn long_names_and_additional_methods_become_routes() {
    let path = |middle: &str| format!("/{}/{middle}/{}/keys", "é".repeat(40), "b".repeat(150));
    let item = "{get: {}, additionalOperations: {PURGE: {}}}";
    let api =
        parse(&format!("openapi: 3.2.0\npaths:\n  {}: {item}\n  {}: {item}", path("x"), path("y"))).unwrap();
    assert_eq!((api.operations.len(), api.skipped.len()), (4, 0));
    assert!(api.operations.iter().all(|each| each.name.len() <= 200 && each.name.ends_with("b/keys")));
    assert!(api.operations[1].name.starts_with("PURGE /é") && api.operations[2].paths[0].contains("/y/"));
}

#[test]
fn other_files_are_refused_with_the_reason() {
    let bomb = (1..30).fold("openapi: 3\na0: &a0 [x, x]\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    for (text, reason) in [
        ("paths: {}", "no OpenAPI"),
        ("openapi: 3.1.0", "no operation"),
        ("{\"a\": ", "line 1"),
        (&bomb, "cannot be read"),
    ] {
        let message = format!("{:#}", parse(text).unwrap_err());
        assert!(message.contains(reason), "{message}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(2000))]

    #[test]
    fn every_operation_is_used_or_named(paths in prop::collection::hash_set("/[/{}*=:+#ab.é]{0,10}", 1..6)) {
        let items: serde_json::Map<_, _> = paths.iter().chain([&"/z".to_owned()]).map(|path| (path.clone(), serde_json::json!({"get": {}}))).collect();
        let api = parse(&serde_json::json!({"openapi": "3.0.0", "paths": items}).to_string()).unwrap();
        prop_assert_eq!(api.operations.len() + api.skipped.len(), paths.len() + 1);
    }
}
