//! The words that the routes of many services are made of. One of these is nobody's name or secret.
//!
//! Each list is sorted, and has its nouns in the singular.

#[rustfmt::skip]
const VERBS: &[&str] = &[
    "accept", "activate", "add", "apply", "approve", "archive", "assign", "attach", "authorize", "batch",
    "cancel", "change", "check", "clear", "clone", "close", "complete", "confirm", "connect", "convert",
    "copy", "count", "create", "deactivate", "delete", "describe", "destroy", "detach", "disable",
    "disconnect", "download", "edit", "enable", "execute", "export", "fetch", "find", "generate", "get",
    "import", "insert", "invite", "join", "leave", "list", "load", "lock", "lookup", "merge", "modify",
    "move", "open", "patch", "preview", "publish", "put", "query", "read", "refresh", "register", "reject",
    "reload", "remove", "rename", "render", "replace", "resend", "reset", "resolve", "restart", "restore",
    "resume", "retry", "revoke", "run", "save", "scan", "search", "send", "set", "show", "start", "stop",
    "submit", "subscribe", "sync", "toggle", "unlock", "unsubscribe", "update", "upload", "upsert",
    "validate", "verify", "view", "watch", "write",
];

#[rustfmt::skip]
const OTHER_WORDS: &[&str] = &[
    "a", "about", "access", "account", "action", "activity", "actuator", "address", "admin", "ajax", "alert",
    "alive", "all", "analytics", "and", "answer", "api", "app", "application", "article", "asset", "async",
    "atom", "attachment", "audit", "auth", "author", "autocomplete", "availability", "avatar", "backup",
    "balance", "basket", "billing", "blob", "blog", "board", "book", "booking", "branch", "brand", "browse",
    "bucket", "build", "bulk", "by", "cache", "calendar", "call", "callback", "campaign", "card", "career",
    "cart", "catalog", "category", "channel", "chart", "chat", "checkout", "client", "cluster", "code",
    "collection", "comment", "commit", "company", "completion", "config", "configuration", "console",
    "contact", "content", "conversation", "cookie", "coupon", "course", "css", "csv", "current", "customer",
    "dashboard", "data", "debug", "default", "deployment", "detail", "device", "diff", "doc", "document",
    "domain", "draft", "echo", "email", "embedding", "entry", "error", "event", "faq", "fast", "favicon",
    "favorite", "feature", "feed", "feedback", "field", "file", "filter", "folder", "follow", "follower",
    "following", "for", "forgot", "form", "friend", "from", "gift", "graphiql", "graphql", "group", "health",
    "healthcheck", "healthz", "hello", "help", "history", "home", "hook", "htm", "html", "ico", "icon", "id",
    "image", "in", "inbox", "index", "info", "integration", "internal", "inventory", "invitation", "invoice",
    "issue", "item", "job", "json", "jsonrpc", "jwks", "key", "known", "label", "language", "latest", "lead",
    "legal", "library", "license", "like", "link", "live", "liveness", "livez", "location", "log", "login",
    "logout", "manifest", "map", "me", "media", "member", "membership", "menu", "message", "meta", "metadata",
    "method", "metric", "mine", "model", "my", "name", "new", "news", "next", "node", "note", "notification",
    "oauth", "of", "offer", "oidc", "openapi", "openid", "option", "order", "org", "organization", "overview",
    "package", "page", "password", "payment", "pdf", "permission", "photo", "php", "ping", "plan", "player",
    "plugin", "policy", "post", "preference", "press", "price", "pricing", "privacy", "private", "product",
    "profile", "project", "property", "public", "question", "queue", "quote", "rate", "rating", "readiness",
    "ready", "readyz", "receipt", "recent", "recommendation", "record", "refund", "release", "repo", "report",
    "repository", "request", "reservation", "resource", "rest", "result", "return", "review", "robots",
    "role", "room", "rpc", "rss", "rule", "saml", "schedule", "schema", "script", "security", "self",
    "service", "session", "setting", "setup", "shipment", "shipping", "shop", "signin", "signout", "signup",
    "site", "sitemap", "slow", "socket", "sso", "stat", "state", "static", "statistic", "status", "stock",
    "storage", "store", "stream", "subscription", "suggest", "summary", "support", "swagger", "system", "tag",
    "task", "team", "template", "tenant", "term", "test", "thread", "thumbnail", "ticket", "time", "to",
    "token", "topic", "track", "transaction", "transfer", "trpc", "txt", "type", "ui", "up", "usage", "user",
    "userinfo", "v", "variant", "version", "video", "webhook", "websocket", "well", "widget", "wishlist",
    "with", "workflow", "workspace", "ws", "xml", "xmlrpc", "yaml",
];

/// What follows one of these is usually one of many, just as behind a plural.
#[rustfmt::skip]
const COLLECTIONS: &[&str] = &[
    "account", "article", "author", "blog", "category", "confirm", "download", "event", "invite", "item",
    "join", "key", "org", "p", "patient", "people", "post", "product", "profile", "r", "reset", "s",
    "session", "share", "t", "tag", "tenant", "token", "u", "unsubscribe", "user", "verify", "wiki",
];

/// Languages and countries, as sites put them in front of their pages.
#[rustfmt::skip]
const LOCALES: &[&str] = &[
    "ar", "at", "au", "be", "bg", "bn", "br", "ca", "ch", "cn", "cs", "cz", "da", "de", "dk", "el", "en",
    "es", "et", "fa", "fi", "fr", "gb", "gr", "he", "hi", "hr", "hu", "id", "ie", "in", "it", "ja", "jp",
    "ko", "kr", "lt", "lv", "ms", "mx", "nb", "nl", "no", "nz", "pl", "pt", "ro", "ru", "se", "sk", "sl",
    "sr", "sv", "th", "tr", "tw", "ua", "uk", "us", "vi", "zh",
];

/// The methods of an API stand side by side behind one of these, or behind a version.
const API_ROOTS: &[&str] = &["api", "method", "methods", "rpc", "trpc"];

fn has(list: &[&str], word: &str) -> bool {
    list.binary_search(&word).is_ok()
}

/// The words of `getUser`, `user.get` or `get-user`, in lower case and without any digits.
pub fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_small = false;
    for sign in name.chars() {
        if sign.is_uppercase() && follows_small {
            spaced.push(' ');
        }
        spaced.push(if sign.is_alphabetic() || sign == '%' { sign.to_ascii_lowercase() } else { ' ' });
        follows_small = sign.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn is_known(word: &str) -> bool {
    let from_ies = word.strip_suffix("ies").map(|stem| format!("{stem}y"));
    let forms = [Some(word), word.strip_suffix('s'), word.strip_suffix("es"), from_ies.as_deref()];
    forms.into_iter().flatten().any(|form| has(VERBS, form) || has(OTHER_WORDS, form))
}

pub fn has_only_known_words(name: &str) -> bool {
    words_of(name).iter().all(|word| is_known(word))
}

/// Such as `user123` or `room-17`, which name one of many. A version does not.
pub fn is_numbered(name: &str) -> bool {
    name.bytes().any(|byte| byte.is_ascii_digit()) && !is_version(name) && name != "oauth2"
}

fn is_version(name: &str) -> bool {
    matches!(name.as_bytes(), [b'v', b'0'..=b'9', ..])
}

/// Whether it has several words and begins or ends with a verb, as the name of a method does.
pub fn has_verb(name: &str) -> bool {
    matches!(&words_of(name)[..], [first, .., last] if has(VERBS, first) || has(VERBS, last))
}

/// Whether it has several words, and `place` is the root of an API. Hyphens do not count, since tenants' names have
/// those too.
pub fn is_method_at_root(name: &str, place: &str) -> bool {
    let is_root = has(API_ROOTS, place) || is_version(place);
    is_root && !name.contains('-') && words_of(name).len() > 1
}

pub fn is_collection(word: &str) -> bool {
    let is_plural = word.ends_with('s') && !word.ends_with("ss") && !word.ends_with("us");
    (is_plural && !has(API_ROOTS, word)) || has(COLLECTIONS, word)
}

/// Such as `de`, `pt-BR`, `en_us` or `zh-Hans`.
pub fn is_locale(word: &str) -> bool {
    let Some((language, rest)) = word.split_at_checked(2) else { return false };
    let is_variant =
        |variant: &str| variant.len() == 2 || ["Hans", "Hant", "hans", "hant"].contains(&variant);
    (rest.is_empty() || rest.strip_prefix(['-', '_']).is_some_and(is_variant)) && has(LOCALES, language)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_are_sorted() {
        assert!([VERBS, OTHER_WORDS, COLLECTIONS, LOCALES, API_ROOTS].iter().all(|list| list.is_sorted()));
    }
}
