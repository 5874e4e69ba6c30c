// Named like a header of lull's, whose sources would not compile with it.
#pragma once

struct RootBuffer {};
