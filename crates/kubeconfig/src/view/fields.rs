//! Typed access to an entry's fields. Serde is not used, because its errors quote the value,
//! which may be a secret.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::pem::PemSource;
use crate::{Error, Section};

#[derive(Clone, Copy)]
pub(super) struct Fields<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    pub value: &'a Value,
    section: Section,
}

impl<'a> Fields<'a> {
    pub(super) fn of_entry(
        section: Section,
        name: &'a str,
        entry: &'a Value,
        file: &'a Path,
    ) -> Result<Self, Error> {
        let entry = Self { name, file, value: entry, section };
        Ok(entry.mapping(section.body_key())?.unwrap_or(Self { value: &Value::Null, ..entry }))
    }

    /// As in kubectl, an empty string is the same as a missing field.
    pub(super) fn string(&self, key: &str) -> Result<Option<String>, Error> {
        let text = self.get(key, "text; put it in quotes", Value::as_str)?;
        Ok(text.filter(|text| !text.is_empty()).map(str::to_owned))
    }

    pub(super) fn boolean(&self, key: &str) -> Result<bool, Error> {
        Ok(self.get(key, "true or false, without quotes", Value::as_bool)?.unwrap_or(false))
    }

    pub(super) fn mapping(&self, key: &str) -> Result<Option<Self>, Error> {
        self.get(key, "a set of fields, indented below it", |value| self.nested(value))
    }

    pub(super) fn strings(&self, key: &str) -> Result<Vec<String>, Error> {
        self.list(key, "a list of text; put each item in quotes", |item| {
            item.as_str().or(item.is_null().then_some("")).map(str::to_owned)
        })
    }

    pub(super) fn mappings(&self, key: &str) -> Result<Vec<Self>, Error> {
        self.list(key, "a list of entries, each with a `name`", |item| self.nested(item))
    }

    pub(super) fn path(&self, key: &str) -> Result<Option<PathBuf>, Error> {
        Ok(self.string(key)?.map(|path| self.resolve_path(&path)))
    }

    /// Resolves `path` from the folder of the kubeconfig file.
    pub(super) fn resolve_path(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path).components().collect()
    }

    /// Reads `KEY-data`, or else the path in `KEY`.
    pub(super) fn pem(&self, key: &str) -> Result<Option<PemSource>, Error> {
        let data_key = format!("{key}-data");
        let Some(data) = self.string(&data_key)? else {
            return Ok(self.path(key)?.map(PemSource::File));
        };
        let data = STANDARD.decode(data.replace(['\r', '\n'], ""));
        let data = data.map_err(|_| self.type_error(&data_key, "base64; copy it again, whole"))?;
        Ok(Some(PemSource::Data(data)))
    }

    fn nested(&self, value: &'a Value) -> Option<Self> {
        value.is_object().then_some(Self { value, ..*self })
    }

    fn list<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let list = self.get(key, expected, |list| list.as_array()?.iter().map(read).collect())?;
        Ok(list.unwrap_or_default())
    }

    fn get<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        match &self.value[key] {
            Value::Null => Ok(None),
            value => read(value).map(Some).ok_or_else(|| self.type_error(key, expected)),
        }
    }

    fn type_error(&self, key: &str, expected: &str) -> Error {
        let Self { section, name, .. } = self;
        Error::invalid(self.file, format!("in {section} {name:?}, `{key}` must be {expected}"))
    }
}
