// The filters, tests, methods and functions of templates. One that lull lacks fails when it runs,
// since a template may name it only for tools.
#pragma once

#include <string_view>

#include "models/jinja/value.h"

namespace lull::models::detail::jinja {

struct Arguments {
  // By its place or its name.
  Value Get(size_t place, std::string_view name, const Value& otherwise = {}) const;

  List given;
  Entries named;
};

Value CallFilter(std::string_view name, const Value& x, const Arguments& arguments);
bool CallTest(std::string_view name, const Value& x, const Arguments& arguments);
Value CallMethod(std::string_view name, const Value& x, const Arguments& arguments);
Value CallFunction(std::string_view name, const Arguments& arguments);
bool IsFunction(std::string_view name);

}  // namespace lull::models::detail::jinja
