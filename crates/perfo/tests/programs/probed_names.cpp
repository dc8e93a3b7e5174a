// Functions whose linker names are not the ones that people write.
namespace shop {
struct Cart {
	int total = 0;
	__attribute__((noipa)) void add(int price) { total += price; }
	__attribute__((noipa)) void add(int price, long count) { total += price * count; }
};
template <class T> __attribute__((noipa)) T largest(T a, T b) { return a < b ? b : a; }
} // namespace shop

int main()
{
	shop::Cart cart;
	cart.add(1);
	cart.add(2, 3);
	return shop::largest(cart.total, 9) - 9;
}
