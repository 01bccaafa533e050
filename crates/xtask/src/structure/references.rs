//! Collects the paths that one module's code mentions, outside its tests.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, Token, UseTree, Visibility};

/// A path as written: `crate::a::B` has three segments.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct References {
    /// Paths in code and in private `use` declarations. A re-export alone adds none.
    pub paths: BTreeSet<Segments>,
    /// The names that `use` declarations bring into scope, and the path of each.
    pub aliases: Vec<(String, Segments)>,
    /// The paths before `::*`.
    pub globs: Vec<Segments>,
    /// Local variables, which may have the same name as a function in another file.
    pub variables: BTreeSet<String>,
    /// The lines of the items that were left out as test code.
    pub test_lines: usize,
}

impl References {
    fn add_use(&mut self, tree: &UseTree, mut path: Segments, is_re_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(parent) => {
                path.push(parent.ident.to_string());
                return self.add_use(&parent.tree, path, is_re_export);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone(), is_re_export);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if !is_re_export {
            self.paths.insert(path.clone());
        }
        self.aliases.extend(alias.or_else(|| path.last().cloned()).map(|alias| (alias, path)));
    }
}

impl Visit<'_> for References {
    fn visit_item(&mut self, item: &Item) {
        match item {
            _ if is_test_only(item) => {
                self.test_lines += item.span().end().line + 1 - item.span().start().line;
            }
            // A child module has references of its own.
            Item::Mod(_) => {}
            Item::Use(it) => {
                self.add_use(&it.tree, Vec::new(), !matches!(it.vis, Visibility::Inherited));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    /// A macro's arguments have no grammar, so every `a::b` and `Name` in them counts as a path.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut paths, mut colons) = (Vec::<Segments>::new(), 0);
        for token in tokens.clone() {
            match (&token, paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
            let is_colon = matches!(&token, TokenTree::Punct(it) if it.as_char() == ':');
            colons = if is_colon { colons + 1 } else { 0 };
        }
        paths.retain(|path| path.len() > 1 || path[0].starts_with(char::is_uppercase));
        self.paths.extend(paths);
    }
}

/// Whether `item` is under `#[cfg(test)]` or `#[cfg(all(test, ...))]`.
pub fn is_test_only(item: &Item) -> bool {
    let attributes: &[Attribute] = match item {
        Item::Const(it) => &it.attrs,
        Item::Enum(it) => &it.attrs,
        Item::Fn(it) => &it.attrs,
        Item::Impl(it) => &it.attrs,
        Item::Mod(it) => &it.attrs,
        Item::Struct(it) => &it.attrs,
        Item::Use(it) => &it.attrs,
        _ => &[],
    };
    attributes.iter().any(|it| it.path().is_ident("cfg") && requires_test(&it.meta))
}

fn requires_test(condition: &Meta) -> bool {
    match condition {
        Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => list
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .is_ok_and(|conditions| conditions.iter().any(requires_test)),
        _ => condition.path().is_ident("test"),
    }
}
