//! Whether a JSON-RPC response tells of a failure, and whose (JSON-RPC 2.0, 5.1).

use super::fault::{Fault, begins_with_any};
use super::json::Json;

/// MCP's libraries report an unknown tool and bad arguments as a tool's own failure, in these words.
const TOOL_MISUSES: [&str; 5] =
    ["MCP error -32601", "MCP error -32602", "Input validation error", "Unknown tool", "Invalid arguments"];

pub fn read_response(json: &mut Json<'_>) -> Option<Fault> {
    if !json.enter_object() {
        return None;
    }
    let mut fault = None;
    while let Some(key) = json.key() {
        match key {
            b"error" => fault = fault.max(read_error(json)),
            b"result" => fault = fault.max(read_tool_result(json)),
            _ => _ = json.skip(),
        }
    }
    fault
}

fn read_error(json: &mut Json<'_>) -> Option<Fault> {
    // In JSON-RPC 1.0 an error is any value but `null`. Some services write `false` or 0 for none.
    if !json.take(b'{') {
        return (!matches!(json.skip()?, b'n' | b'f' | b'0')).then_some(Fault::Service);
    }
    let mut code = None;
    while let Some(key) = json.key() {
        match key {
            b"code" => code = json.integer(),
            _ => _ = json.skip(),
        }
    }
    code.map(fault_of).or((!json.is_cut()).then_some(Fault::Service))
}

/// An error that is not known to be the caller's is the service's.
fn fault_of(code: i64) -> Fault {
    match code {
        // These are bad JSON, a bad request, an unknown method and bad parameters.
        -32700 | -32602..=-32600 => Fault::Caller,
        // These are MCP's unknown resource, LSP's cancelled request, and Ethereum's reverted call.
        -32002 | -32800 | 3 => Fault::Caller,
        _ => Fault::of_status(code).unwrap_or(Fault::Service),
    }
}

/// In MCP, a tool that fails gives a result with `isError`.
fn read_tool_result(json: &mut Json<'_>) -> Option<Fault> {
    if !json.enter_object() {
        return None;
    }
    let mut has_failed = false;
    let mut is_misuse = false;
    while let Some(key) = json.key() {
        match key {
            b"isError" => has_failed = json.skip() == Some(b't'),
            b"content" => is_misuse = tells_of_misuse(json),
            _ => _ = json.skip(),
        }
    }
    has_failed.then_some(if is_misuse { Fault::Caller } else { Fault::Service })
}

fn tells_of_misuse(json: &mut Json<'_>) -> bool {
    let mut is_misuse = false;
    let has_entered = json.enter_array();
    while has_entered && json.has_element() {
        let is_object = json.enter_object();
        while is_object && let Some(key) = json.key() {
            let text = json.string().filter(|_| key == b"text");
            is_misuse |=
                text.is_some_and(|text| begins_with_any(text, &TOOL_MISUSES) || is_from_pydantic(text));
        }
    }
    is_misuse
}

/// The Python library passes on what its validator says of a tool's arguments.
fn is_from_pydantic(text: &[u8]) -> bool {
    let first_line = text.split(|byte| *byte == b'\\').next().unwrap_or_default();
    first_line.ends_with(b"Arguments") && memchr::memmem::find(first_line, b" validation error").is_some()
}
