# Queries over a crate's rustdoc JSON, for .ci/compat.

def is_documented: .visibility == "public" and (.attrs | tostring | contains("doc(hidden)") | not);

# The documented items at the crate's root.
def root_items: . as $crate | .index["\(.root)"].inner.module.items[] | $crate.index["\(.)"] | select(is_documented);

# The names that a user can import from the crate's root.
def exports: [root_items | .name // .inner.use.name];

# The names of the items that the crate's root passes on from `$other`.
def reexported_from($other): root_items | .inner.use | select(. and (.source | startswith($other + "::"))) | .name;

# Makes each free-standing item private, unless it is in `$names`.
def keep_public($names):
  .paths as $paths
  | .index |= map_values(
      if ($paths["\(.id)"].kind | IN("struct", "enum", "union", "trait", "function", "constant", "static", "type_alias", "macro"))
        and (.name | IN($names[]) | not)
      then .visibility = "crate"
      else . end
    );
