//! From a request's method and path to the index of its route.

use http::Method;
use matchit::InsertError;

const MAX_PARAMETERS: usize = 20;
const MAX_TEMPLATE_LENGTH: usize = 2048;
const MAX_METHODS: usize = 32;

/// What selects one route. No methods means all.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub path: String,
    pub methods: Vec<Method>,
}

/// Patterns of equal rank. The most specific one that allows the method wins, whatever their order.
#[derive(Clone, Debug, Default)]
pub struct PatternSet {
    /// Once the set is in a router, each has the patterns for all methods too.
    by_method: Vec<(Method, matchit::Router<usize>)>,
    other_methods: matchit::Router<usize>,
    for_all_methods: Vec<(String, usize)>,
}

impl PatternSet {
    /// The error says why the pattern cannot be used.
    pub fn add(&mut self, Pattern { path, methods }: &Pattern, route: usize) -> Result<(), String> {
        check_template(path)?;
        if methods.is_empty() {
            self.other_methods.insert(path, route).map_err(explain)?;
            self.for_all_methods.push((path.clone(), route));
        }
        for method in methods {
            let place = self.by_method.iter().position(|(known, _)| known == method).unwrap_or_else(|| {
                self.by_method.push((method.clone(), matchit::Router::new()));
                self.by_method.len() - 1
            });
            if place >= MAX_METHODS {
                return Err(format!("the routes name more than {MAX_METHODS} different methods"));
            }
            self.by_method[place].1.insert(path, route).map_err(explain)?;
        }
        Ok(())
    }

    fn find(&self, method: &Method, path: &str) -> Option<usize> {
        let named = self.by_method.iter().find(|(known, _)| known == method);
        named.map_or(&self.other_methods, |(_, paths)| paths).at(path).ok().map(|found| *found.value)
    }
}

/// The first set with a match wins.
#[derive(Clone, Debug, Default)]
pub struct Router(Vec<PatternSet>);

impl Router {
    pub fn new(sets: impl IntoIterator<Item = PatternSet>) -> Self {
        let mut sets: Vec<PatternSet> = sets
            .into_iter()
            .filter(|set| !set.by_method.is_empty() || !set.for_all_methods.is_empty())
            .collect();
        for set in &mut sets {
            for (path, route) in std::mem::take(&mut set.for_all_methods) {
                for (_, paths) in &mut set.by_method {
                    // A conflict here is with a route that names the method, which is the more specific.
                    let _ = paths.insert(&path, route);
                }
            }
        }
        Router(sets)
    }

    pub fn find(&self, method: &Method, path: &str) -> Option<usize> {
        self.0.iter().find_map(|set| set.find(method, path))
    }
}

fn check_template(path: &str) -> Result<(), String> {
    let problem = if !path.starts_with('/') {
        "a path begins with \"/\"".to_owned()
    } else if path.len() > MAX_TEMPLATE_LENGTH || path.matches('{').count() > MAX_PARAMETERS {
        format!("a path may have at most {MAX_TEMPLATE_LENGTH} bytes and {MAX_PARAMETERS} parameters")
    } else if path.contains(['?', '#']) {
        "the query plays no part in a route; end the path before it".to_owned()
    } else if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
        "paths are matched as clients send them; percent-encode spaces and characters beyond ASCII".to_owned()
    } else if path.contains("/:") || path.contains("/*") {
        "write one segment as \"/{id}\", and the rest of a path as \"/{*rest}\"".to_owned()
    } else {
        return Ok(());
    };
    Err(problem)
}

fn explain(error: InsertError) -> String {
    match error {
        InsertError::Conflict { with } => {
            format!(
                "it overlaps the earlier route for {with:?}; change one path, or give them different `methods`"
            )
        }
        _ => "write it like \"/users/{id}\" or \"/files/{*rest}\": one parameter to a segment, and `*` last"
            .to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pattern(path: &str, methods: &[Method]) -> Pattern {
        Pattern { path: path.to_owned(), methods: methods.to_vec() }
    }

    /// Patterns that cannot be used are left out.
    fn router(patterns: &[Pattern]) -> Router {
        let mut set = PatternSet::default();
        patterns.iter().enumerate().for_each(|(index, pattern)| drop(set.add(pattern, index)));
        Router::new([set])
    }

    #[test]
    fn the_most_specific_route_that_allows_the_method_wins() {
        let patterns = [
            pattern("/{*rest}", &[]),
            pattern("/users/{id}", &[]),
            pattern("/users/{name}", &[Method::DELETE]),
            pattern("/users/me", &[Method::GET]),
        ];
        let router = router(&patterns);
        assert_eq!(router.find(&Method::GET, "/users/me"), Some(3));
        assert_eq!(router.find(&Method::POST, "/users/me"), Some(1));
        assert_eq!(router.find(&Method::DELETE, "/users/me"), Some(2));
        assert_eq!(router.find(&Method::GET, "/users/7/posts"), Some(0));
        assert_eq!(router.find(&Method::OPTIONS, "*"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn no_template_or_path_panics(templates in prop::collection::vec("/[/{}*ab.]{0,12}", 1..5), path in "[/ab.é{]{0,12}") {
            let patterns: Vec<_> = templates.iter().map(|template| pattern(template, &[])).collect();
            prop_assert!(router(&patterns).find(&Method::GET, &path).is_none_or(|index| index < patterns.len()));
        }
    }
}
