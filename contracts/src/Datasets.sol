// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Members} from "./Members.sol";
import {Budget, Cost, Seat} from "./Records.sol";
import {Batch, Dataset, Storage, chainTime} from "./Storage.sol";

/// @title Data sets and their privacy budgets
/// @dev Only `_spend` raises spending, and it never lets it pass the limit.
library Datasets {
    /// @dev Clients keep costs in signed 64-bit integers.
    uint64 private constant MAX_LIMIT = 2 ** 63 - 1;

    event DatasetRegistered(
        bytes32 indexed dataset,
        address indexed provider,
        string name,
        bytes32 listing,
        Cost limit,
        Cost spent,
        uint64 time
    );
    event DatasetAppended(bytes32 indexed dataset, bytes32 listing, Cost limit, Cost spent, uint64 time);
    event DatasetRelisted(bytes32 indexed dataset, bytes32 listing, uint64 time);
    event DatasetCharged(bytes32 indexed dataset, uint32 batch, Cost cost, uint64 time);
    event DatasetWithdrawn(bytes32 indexed dataset, uint64 time);

    /// @notice The data set id {dataset} is zero or already registered.
    error DatasetExists(bytes32 dataset);
    /// @notice This provider already has a data set named {name}. Append to it, withdraw it, or choose another name.
    error DatasetNameTaken(string name);
    /// @notice The data set {dataset} is not registered.
    error UnknownDataset(bytes32 dataset);
    /// @notice The data set {dataset} does not belong to {account}.
    error NotDatasetOwner(bytes32 dataset, address account);
    /// @notice The data set {dataset} was withdrawn by its owner.
    error WithdrawnDataset(bytes32 dataset);
    /// @notice The data set {dataset} has {version} batches, and the batches named are not among them.
    error UnknownBatch(bytes32 dataset, uint32 version);
    /// @notice A limit must be below 2^63 in each currency.
    error LimitTooHigh();
    /// @notice Batch {batch} of data set {dataset} has too little privacy budget: {left} is left, and {cost} is needed.
    error BudgetExceeded(bytes32 dataset, uint32 batch, Cost left, Cost cost);

    function register(
        Storage storage s,
        bytes32 id,
        string calldata name,
        bytes32 listing,
        Cost calldata limit,
        Cost calldata spent
    ) external {
        _claim(s, id, name);
        _addBatch(s, id, listing, limit, spent);
        emit DatasetRegistered(id, msg.sender, name, listing, limit, spent, chainTime());
    }

    function append(Storage storage s, bytes32 id, bytes32 listing, Cost calldata limit, Cost calldata spent) external {
        _requireOffered(s, id, msg.sender);
        _addBatch(s, id, listing, limit, spent);
        emit DatasetAppended(id, listing, limit, spent, chainTime());
    }

    function relist(Storage storage s, bytes32 id, bytes32 listing) external {
        _requireOffered(s, id, msg.sender).listing = listing;
        emit DatasetRelisted(id, listing, chainTime());
    }

    function charge(Storage storage s, bytes32 id, uint32 batch, Cost calldata cost) external {
        uint32 version = _requireOwned(s, id, msg.sender).version;
        if (batch >= version) revert UnknownBatch(id, version);
        _spend(s, id, batch, cost);
        emit DatasetCharged(id, batch, cost, chainTime());
    }

    function withdraw(Storage storage s, bytes32 id) external {
        _requireOffered(s, id, msg.sender).withdrawn = true;
        emit DatasetWithdrawn(id, chainTime());
    }

    function describe(Storage storage s, bytes32 id)
        external
        view
        returns (address owner, bytes32 listing, bool withdrawn, Budget[] memory budgets)
    {
        Dataset storage entry = s.datasets[id];
        if (entry.provider == 0 && address(s.predecessor) != address(0)) {
            (owner, listing, withdrawn, budgets) = s.predecessor.dataset(id);
            return (s.members[s.numberAt[owner]].address_, listing, withdrawn, budgets);
        }
        budgets = new Budget[](entry.version);
        for (uint32 i = 0; i < budgets.length; ++i) {
            Batch memory batch = entry.batches[i];
            budgets[i] = Budget(Cost(batch.limitMu2, batch.limitDelta), Cost(batch.spentMu2, batch.spentDelta));
        }
        return (s.members[entry.provider].address_, entry.listing, entry.withdrawn, budgets);
    }

    /// @dev Checks the seat, reserves `cost` on each of its batches, and returns its provider's number.
    function reserve(Storage storage s, Seat calldata seat, Cost calldata cost) internal returns (uint64) {
        Dataset storage entry = _requireOffered(s, seat.dataset, seat.provider);
        if (seat.firstBatch >= seat.version || seat.version > entry.version) {
            revert UnknownBatch(seat.dataset, entry.version);
        }
        for (uint32 i = seat.firstBatch; i < seat.version; ++i) {
            _spend(s, seat.dataset, i, cost);
        }
        return entry.provider;
    }

    function free(Storage storage s, Seat calldata seat, Cost memory unspent) internal {
        Dataset storage entry = load(s, seat.dataset);
        for (uint32 i = seat.firstBatch; i < seat.version; ++i) {
            entry.batches[i].spentMu2 -= unspent.mu2;
            entry.batches[i].spentDelta -= unspent.delta;
        }
    }

    /// @dev A data set of the predecessor is copied, with its spending, when it is first used.
    function load(Storage storage s, bytes32 id) internal returns (Dataset storage entry) {
        entry = s.datasets[id];
        if (entry.provider != 0 || address(s.predecessor) == address(0)) return entry;
        // slither-disable-next-line calls-loop
        (address owner, bytes32 listing, bool withdrawn, Budget[] memory budgets) = s.predecessor.dataset(id);
        (entry.provider, entry.listing, entry.withdrawn) = (s.numberAt[owner], listing, withdrawn);
        entry.version = uint32(budgets.length);
        for (uint32 i = 0; i < budgets.length; ++i) {
            Budget memory budget = budgets[i];
            entry.batches[i] = Batch(budget.limit.mu2, budget.limit.delta, budget.spent.mu2, budget.spent.delta);
        }
    }

    /// @dev Gives the sender the id, and the name if no data set that it still offers has it.
    function _claim(Storage storage s, bytes32 id, string calldata name) private {
        uint64 provider = Members.requireRole(s, msg.sender, Members.PROVIDER);
        Members.requireLength("name", bytes(name).length, 1, Members.MAX_TEXT);
        if (id == 0 || load(s, id).provider != 0) revert DatasetExists(id);
        bytes32 namesake = s.datasetNamed[provider][name];
        if (namesake != 0 && !load(s, namesake).withdrawn) revert DatasetNameTaken(name);
        s.datasetNamed[provider][name] = id;
        s.datasets[id].provider = provider;
    }

    function _addBatch(Storage storage s, bytes32 id, bytes32 listing, Cost calldata limit, Cost calldata spent)
        private
    {
        if (limit.mu2 > MAX_LIMIT || limit.delta > MAX_LIMIT) revert LimitTooHigh();
        Dataset storage entry = s.datasets[id];
        uint32 batch = entry.version++;
        entry.listing = listing;
        entry.batches[batch] = Batch(limit.mu2, limit.delta, 0, 0);
        _spend(s, id, batch, spent);
    }

    function _spend(Storage storage s, bytes32 id, uint32 index, Cost calldata cost) private {
        Batch storage batch = s.datasets[id].batches[index];
        Cost memory left = Cost(batch.limitMu2 - batch.spentMu2, batch.limitDelta - batch.spentDelta);
        if (cost.mu2 > left.mu2 || cost.delta > left.delta) revert BudgetExceeded(id, index, left, cost);
        batch.spentMu2 += cost.mu2;
        batch.spentDelta += cost.delta;
    }

    function _requireOffered(Storage storage s, bytes32 id, address account) private returns (Dataset storage entry) {
        entry = _requireOwned(s, id, account);
        if (entry.withdrawn) revert WithdrawnDataset(id);
    }

    function _requireOwned(Storage storage s, bytes32 id, address account) private returns (Dataset storage entry) {
        uint64 provider = Members.requireRole(s, account, Members.PROVIDER);
        entry = load(s, id);
        if (entry.provider == 0) revert UnknownDataset(id);
        if (entry.provider != provider) revert NotDatasetOwner(id, account);
    }
}
