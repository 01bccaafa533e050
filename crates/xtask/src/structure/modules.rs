//! Loads a crate's modules, and resolves each path in them to the file that defines the item.
//!
//! Code for every platform is read at once, so a name may have several definitions. Method calls
//! are not resolved, as that needs types.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use syn::visit::Visit;
use syn::{Attribute, Expr, ExprLit, Item, ItemMod, Lit, MetaNameValue};

use super::references::{References, Segments, is_test_only};

/// An index into [`ModuleTree::files`].
pub type FileId = usize;
type ModuleId = usize;

/// For each file: the other files that it imports from, and the names of the items.
pub type Imports = Vec<BTreeMap<FileId, BTreeSet<String>>>;

/// The names being looked up. It ends the recursion when two modules glob-import each other.
type Lookups = Vec<(ModuleId, String)>;

const ROOT: ModuleId = 0;

pub struct SourceFile {
    pub path: PathBuf,
    pub has_header: bool,
    pub lines: usize,
    /// The lines of its `#[cfg(test)]` items.
    pub test_lines: usize,
}

#[derive(Default)]
pub struct ModuleTree {
    pub files: Vec<SourceFile>,
    modules: Vec<Module>,
    /// `None` if every feature is on.
    features: Option<BTreeSet<String>>,
}

struct Module {
    file: FileId,
    parent: ModuleId,
    definitions: Vec<(String, Definition)>,
    references: References,
}

#[derive(Clone)]
enum Definition {
    Module(ModuleId),
    Item(FileId, String),
}

impl ModuleTree {
    /// `root` is a `lib.rs` or the main file of a program.
    pub fn load(root: &Path) -> Result<Self> {
        let mut tree = Self::default();
        tree.add_file(root, &root.with_file_name(""), ROOT)?;
        Ok(tree)
    }

    /// Like [`Self::load`], but without the modules that need any other feature.
    pub fn load_with_features(root: &Path, features: &BTreeSet<String>) -> Result<Self> {
        let mut tree = Self { features: Some(features.clone()), ..Self::default() };
        tree.add_file(root, &root.with_file_name(""), ROOT)?;
        Ok(tree)
    }

    /// Every path that a module's code or `use` declarations mention, as written.
    pub fn mentioned_paths(&self) -> Vec<(&SourceFile, &Segments)> {
        let mut mentioned = Vec::new();
        for module in &self.modules {
            let References { paths, aliases, globs, .. } = &module.references;
            let used = aliases.iter().map(|(_, path)| path);
            let distinct: BTreeSet<_> = paths.iter().chain(used).chain(globs).collect();
            mentioned.extend(distinct.into_iter().map(|path| (&self.files[module.file], path)));
        }
        mentioned
    }

    pub fn imports(&self) -> Imports {
        let mut imports = vec![BTreeMap::<_, BTreeSet<_>>::new(); self.files.len()];
        for (id, module) in self.modules.iter().enumerate() {
            let References { paths, variables, .. } = &module.references;
            for path in paths.iter().filter(|it| it.len() > 1 || !variables.contains(&it[0])) {
                for definition in self.resolve(id, path, &mut Vec::new()) {
                    if let Definition::Item(file, name) = definition
                        && file != module.file
                    {
                        imports[module.file].entry(file).or_default().insert(name);
                    }
                }
            }
        }
        imports
    }

    /// `folder` holds the files of this file's child modules.
    fn add_file(&mut self, path: &Path, folder: &Path, parent: ModuleId) -> Result<ModuleId> {
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let syntax =
            syn::parse_file(&text).with_context(|| format!("cannot parse {}", path.display()))?;
        let (has_header, lines) = (text.starts_with("//!"), text.lines().count());
        self.files.push(SourceFile { path: path.to_owned(), has_header, lines, test_lines: 0 });
        self.add_module(&syntax.items, self.files.len() - 1, folder, parent)
    }

    fn add_module(
        &mut self,
        items: &[Item],
        file: FileId,
        folder: &Path,
        parent: ModuleId,
    ) -> Result<ModuleId> {
        let (id, mut references) = (self.modules.len(), References::default());
        for item in items {
            references.visit_item(item);
        }
        self.files[file].test_lines += references.test_lines;
        self.modules.push(Module { file, parent, definitions: Vec::new(), references });
        for item in items.iter().filter(|item| !is_test_only(item)) {
            let Some(name) = defined_name(item) else { continue };
            let definition = match item {
                Item::Mod(child) if self.lacks_feature_for(child) => continue,
                Item::Mod(child) => Definition::Module(self.add_child(child, folder, id)?),
                _ => Definition::Item(file, name.clone()),
            };
            self.modules[id].definitions.push((name, definition));
        }
        Ok(id)
    }

    fn lacks_feature_for(&self, module: &ItemMod) -> bool {
        let Some(enabled) = &self.features else { return false };
        module.attrs.iter().filter_map(required_feature).any(|name| !enabled.contains(&name))
    }

    fn add_child(&mut self, child: &ItemMod, folder: &Path, parent: ModuleId) -> Result<ModuleId> {
        let (file, folder) = (self.modules[parent].file, folder.join(child.ident.to_string()));
        if let Some((_, items)) = &child.content {
            return self.add_module(items, file, &folder, parent);
        }
        if let Some(relative) = path_attribute(child) {
            let path = self.files[file].path.with_file_name(relative);
            return self.add_file(&path, &path.with_file_name(""), parent);
        }
        let named = folder.with_extension("rs");
        let path = if named.is_file() { named } else { folder.join("mod.rs") };
        self.add_file(&path, &folder, parent)
    }

    /// A path into another crate has no definition. `Type::method` resolves to `Type`.
    fn resolve(&self, from: ModuleId, path: &[String], lookups: &mut Lookups) -> Vec<Definition> {
        let Some((name, rest)) = path.split_first() else { return vec![Definition::Module(from)] };
        let found = match name.as_str() {
            "crate" => vec![Definition::Module(ROOT)],
            "self" => vec![Definition::Module(from)],
            "super" => vec![Definition::Module(self.modules[from].parent)],
            _ => self.look_up(from, name, lookups),
        };
        let mut definitions = Vec::new();
        for definition in found {
            match definition {
                Definition::Module(id) => definitions.extend(self.resolve(id, rest, lookups)),
                // Before `::`, a lower-case name is a module or a crate, never a function.
                Definition::Item(..)
                    if !rest.is_empty() && name.starts_with(char::is_lowercase) => {}
                Definition::Item(..) => definitions.push(definition),
            }
        }
        definitions
    }

    /// What `name` means in a module: its own definitions and imports, or else a glob import.
    fn look_up(&self, id: ModuleId, name: &str, lookups: &mut Lookups) -> Vec<Definition> {
        let (module, lookup) = (&self.modules[id], (id, name.to_owned()));
        let defined = module.definitions.iter().filter(|(defined, _)| defined == name);
        let mut found: Vec<_> = defined.map(|(_, definition)| definition.clone()).collect();
        if lookups.contains(&lookup) {
            return found;
        }
        lookups.push(lookup);
        let aliases = module.references.aliases.iter().filter(|(alias, _)| alias == name);
        let mut paths: Vec<_> = aliases.map(|(_, path)| path.clone()).collect();
        if found.is_empty() && paths.is_empty() {
            paths.clone_from(&module.references.globs);
            // `use Enum::*` must not make every unknown name resolve to `Enum`.
            paths.retain(|glob| !glob.iter().any(|it| it.starts_with(char::is_uppercase)));
            for glob in &mut paths {
                glob.push(name.to_owned());
            }
        }
        found.extend(paths.iter().flat_map(|path| self.resolve(id, path, lookups)));
        lookups.pop();
        found
    }
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(it) => &it.ident,
        Item::Enum(it) => &it.ident,
        Item::Fn(it) => &it.sig.ident,
        Item::Macro(it) => it.ident.as_ref()?,
        Item::Mod(it) => &it.ident,
        Item::Static(it) => &it.ident,
        Item::Struct(it) => &it.ident,
        Item::Trait(it) => &it.ident,
        Item::Type(it) => &it.ident,
        Item::Union(it) => &it.ident,
        _ => return None,
    };
    Some(name.to_string())
}

/// The value of `#[path = "..."]`.
fn path_attribute(module: &ItemMod) -> Option<String> {
    let attribute = module.attrs.iter().find(|it| it.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

/// The name in `#[cfg(feature = "name")]`.
fn required_feature(attribute: &Attribute) -> Option<String> {
    let condition: MetaNameValue = attribute.parse_args().ok()?;
    let is_feature = attribute.path().is_ident("cfg") && condition.path.is_ident("feature");
    match condition.value {
        Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) if is_feature => Some(name.value()),
        _ => None,
    }
}
